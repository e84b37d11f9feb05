// A flight's data, as flight_view.py gives it, and what follows from it: positions between ticks, and links.

const held = (decision) => decision.flown === undefined;

// For each exchange, a map from each sender to its message.
function messagesBySender(decision) {
  const entry = ([sender, age, attention, lost]) => [sender, { age, attention, lost }];
  return decision.heard.map((messages) => new Map(messages.map(entry)));
}

class Flight {
  frames = [];
  decisions = new Map(); // by tick, and then by agent
  linksByTick = new Map();
  usesMessages = false;

  // Live data comes in parts, each with the frames and decisions from some tick on.
  take(data) {
    this.data = data;
    this.nodes = new Map(data.nodes.map((node) => [node.agent, node]));
    const firstNewTick = data.frames[0]?.tick ?? Number.POSITIVE_INFINITY;
    const windowStart = data.window?.[0] ?? 0;
    const isNeeded = (tick) => tick >= windowStart || tick % data.overview.width === 0;
    const keptFrames = this.frames.filter((frame) => frame.tick < firstNewTick && isNeeded(frame.tick));
    this.frames = [...keptFrames, ...data.frames];
    for (const tick of this.decisions.keys()) {
      if (tick < windowStart) this.decisions.delete(tick);
    }
    for (const decision of data.decisions) {
      if (!this.decisions.has(decision.tick)) this.decisions.set(decision.tick, new Map());
      this.decisions.get(decision.tick).set(decision.agent, decision);
      if (decision.heard) this.usesMessages = true;
    }
    this.linksByTick.clear();
  }

  nameOf(agent) {
    return this.nodes.get(agent)?.name ?? `agent ${agent}`;
  }

  // The name, with the group if there are several.
  labelOf(agent) {
    const { groups } = this.data;
    const group = groups.length > 1 && groups[this.nodes.get(agent)?.group];
    return group ? `${this.nameOf(agent)} (${group.replaceAll("_", " ")})` : this.nameOf(agent);
  }

  isSilent(agent, tick) {
    return tick >= (this.nodes.get(agent)?.silent_from ?? Number.POSITIVE_INFINITY);
  }

  agentsWithEvents(tick) {
    const events = this.data.events.filter((event) => event.first_tick <= tick && tick <= event.last_tick);
    return new Set(events.map((event) => event.agent));
  }

  // Only a simulated radio can tell a late message from a lost one.
  wordForLate() {
    return this.data.world.simulated ? "late" : "late or lost";
  }

  isInWindow(tick) {
    const { window } = this.data;
    return window !== null && window[0] <= tick && tick <= window[1];
  }

  // The index of the last frame at or before a tick.
  frameIndexAt(tick) {
    const index = this.frames.findLastIndex((frame) => frame.tick <= tick);
    return Math.max(0, index);
  }

  // By agent. The agents of a world that has no positions are drawn on a circle.
  drawnPositions(frame) {
    const { hasPositions, agents } = this.data.world;
    if (hasPositions) return frame.positions;
    return Array.from({ length: agents }, (_, agent) => {
      const angle = (2 * Math.PI * agent) / agents;
      return [Math.sin(angle), Math.cos(angle)];
    });
  }

  // [agent, position] pairs. Between two consecutive ticks of an episode, the agents glide.
  positionsAt(frameIndex) {
    const frame = this.frames[Math.floor(frameIndex)];
    const next = this.frames[Math.floor(frameIndex) + 1];
    const glides = next?.tick === frame.tick + 1 && next.episode === frame.episode;
    const targets = glides ? this.drawnPositions(next) : {};
    const share = frameIndex % 1;
    return Object.entries(this.drawnPositions(frame)).map(([agent, [x, y]]) => {
      const [toX, toY] = targets[agent] ?? [x, y];
      return [Number(agent), [x + (toX - x) * share, y + (toY - y) * share]];
    });
  }

  // { receiver, sender, state } for each link. The state is "fresh", "late" or "lost".
  linksAt(frame) {
    if (!this.linksByTick.has(frame.tick)) {
      const decisions = [...(this.decisions.get(frame.tick)?.values() ?? [])];
      const links = decisions.filter((decision) => decision.heard).flatMap((decision) => this.linksTo(decision, frame));
      this.linksByTick.set(frame.tick, links);
    }
    return this.linksByTick.get(frame.tick);
  }

  linksTo(decision, frame) {
    const exchanges = messagesBySender(decision);
    const heard = exchanges.flatMap((messages) => [...messages.keys()]);
    const senders = new Set([...heard, ...this.expectedSenders(decision, frame)]);
    senders.delete(decision.agent);
    return [...senders].map((sender) => {
      const messages = exchanges.map((bySender) => bySender.get(sender));
      return { receiver: decision.agent, sender, state: linkState(messages) };
    });
  }

  // The agents in range that had something to send. If one of them gave no message, that message was lost.
  expectedSenders(decision, frame) {
    const decisions = this.decisions.get(frame.tick);
    const senders = [];
    for (const [agent, position] of Object.entries(frame.positions)) {
      const theirs = decisions.get(Number(agent));
      if (theirs && held(theirs)) continue;
      if (this.areInRange(decision.position, theirs?.position ?? position)) senders.push(Number(agent));
    }
    return senders;
  }

  areInRange(a, b) {
    const { rCom, metric } = this.data.world;
    if (!a || !b) return false;
    const dx = Math.abs(a[0] - b[0]);
    const dy = Math.abs(a[1] - b[1]);
    if (metric === "euclidean") return Math.hypot(dx, dy) <= rCom;
    if (metric === "chebyshev") return Math.max(dx, dy) <= rCom;
    return false; // the world names the neighbours itself, or is not known
  }
}

// `messages` has one sender's message, or undefined, for each exchange.
function linkState(messages) {
  if (messages.some((message) => !message || message.lost)) return "lost";
  return messages.some((message) => message.age > 0) ? "late" : "fresh";
}
