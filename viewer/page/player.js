// Plays a flight: joins the map, the agent's panel and the charts, and takes the user's clicks and keys.

const POLL_MS = 500;
const REFETCHED_TICKS = 60; // nodes write their records at different moments
const MOST_FAILED_POLLS = 120;
const AGENT_KEYS = { "[": -1, "]": 1 };
const STEP_KEYS = { ArrowLeft: -1, ArrowRight: 1 };

class Player {
  frameIndex = 0; // it lies between two frames while the flight plays
  chosen = null;
  playing = false;
  live = false;
  liveState = ""; // what the header says about a live flight
  pointerIsDown = false;

  constructor() {
    this.flight = new Flight();
    this.map = new WorldMap(byId("map"), this.flight);
    this.charts = new OverviewCharts(this.flight, (first, last) => this.pickTicks(first, last));
    this.tables = new FlightTables(this.flight, (target) => this.pick(target));
    byId("back").onclick = () => this.step(-1);
    byId("forward").onclick = () => this.step(1);
    byId("play").onclick = () => this.setPlaying(!this.playing);
    byId("time").oninput = () => this.goToFrame(Number(byId("time").value));
    byId("agent").onchange = ({ target }) => this.choose(target.value === "" ? null : Number(target.value));
    byId("map").onclick = (event) => this.choose(this.map.agentAt(event.offsetX, event.offsetY));
    document.onkeydown = (event) => this.handleKey(event);
    for (const type of ["pointerdown", "pointerup", "pointercancel"]) {
      document.addEventListener(type, ({ target }) => {
        // An open list takes the pointer's release for itself.
        this.pointerIsDown = type === "pointerdown" && target.tagName !== "SELECT";
      });
    }
    new ResizeObserver(() => this.redraw()).observe(byId("map"));
  }

  get lastIndex() {
    return this.flight.frames.length - 1;
  }

  take(data) {
    const { flight } = this;
    const shownTick = flight.frames[Math.floor(this.frameIndex)]?.tick ?? data.window?.[0] ?? 0;
    const isFirst = !flight.data;
    flight.take(data);
    this.frameIndex = flight.frameIndexAt(shownTick) + (this.frameIndex % 1);
    this.showHeader(data);
    byId("time").max = this.lastIndex;
    if (byId("agent").length !== data.nodes.length + 1) {
      const options = data.nodes.map((node) => element("option", { value: node.agent }, flight.labelOf(node.agent)));
      byId("agent").replaceChildren(element("option", { value: "" }, "Choose an agent"), ...options);
    }
    if (!this.live && data.window && flight.frames.some((frame) => !flight.isInWindow(frame.tick))) {
      const words = `Ticks ${data.window.join(" to ")} are here in full, and the rest as an overview.`;
      byId("window").textContent = `${words} Drag across a chart to choose other ticks.`;
    }
    this.map.fit();
    byId("key").replaceChildren(...this.map.keyEntries());
    this.tables.show();
    if (isFirst) this.restorePlace();
    this.choose(this.chosen);
  }

  // The address holds the tick and the chosen agent, so that a reload keeps them.
  restorePlace() {
    const saved = new URLSearchParams(location.hash.slice(1));
    const agent = Number(saved.get("agent") ?? Number.NaN);
    if (this.flight.nodes.has(agent)) this.chosen = agent;
    if (saved.has("tick") && !this.live) this.frameIndex = this.flight.frameIndexAt(Number(saved.get("tick")));
  }

  savePlace(tick) {
    const place = new URLSearchParams(this.chosen === null ? { tick } : { tick, agent: this.chosen });
    history.replaceState(null, "", `#${place}`);
  }

  showHeader(data) {
    document.title = `${data.title} · Covey`;
    byId("title").textContent = data.title;
    const facts = [data.world.name ?? "an unknown world", `${data.nodes.length} nodes`];
    if (this.liveState) facts.push(this.liveState);
    if (!data.world.simulated) facts.push("from the vehicles' own records");
    if (!data.world.hasPositions) facts.push("this world has no positions, so the agents are drawn on a circle");
    if (data.sorties > 1) facts.push(`one of the fleet's ${data.sorties} power-ups; choose with --sortie`);
    byId("subtitle").textContent = facts.join(" · ");
    byId("omissions").textContent = data.omissions.join(" ");
    byId("omissions").hidden = !data.omissions.length;
    const silent = data.nodes.filter((node) => node.silent_from !== null);
    const describe = (node) => `${this.flight.nameOf(node.agent)} from tick ${node.silent_from}`;
    byId("silent").textContent = `Silent nodes: ${silent.map(describe).join(", ")}.`;
    byId("silent").hidden = !silent.length;
    byId("episode").hidden = data.episodes.length < 2;
  }

  pick({ agent, tick }) {
    if (agent !== undefined) this.choose(agent);
    if (tick === undefined) return;
    this.goToFrame(this.flight.frameIndexAt(tick));
    if (!this.live && !this.flight.isInWindow(tick)) this.offerWindow(tick - 20, tick + 20);
    byId("map").scrollIntoView({ block: "nearest" });
  }

  // A click on a chart goes to that tick. A drag also names the flag that shows those ticks in full.
  pickTicks(first, last) {
    this.goToFrame(this.flight.frameIndexAt(Math.round(first)));
    const isDrag = last - first >= 2 * this.flight.data.overview.width;
    if (isDrag) this.offerWindow(first, last);
  }

  offerWindow(first, last) {
    const flag = `--window ${Math.max(0, Math.round(first))}:${Math.round(last)}`;
    byId("window").replaceChildren("To see these ticks in full, run covey view with ", element("code", {}, flag));
  }

  choose(agent) {
    this.chosen = agent;
    byId("agent").value = agent ?? "";
    this.charts.show(agent);
    this.redraw();
  }

  // `step` is 1 for the next agent, or −1 for the one before.
  chooseAdjacent(step) {
    const agents = [...this.flight.nodes.keys()];
    const index = agents.indexOf(this.chosen);
    if (index >= 0) this.choose(agents.at((index + step) % agents.length));
    else this.choose(step > 0 ? agents[0] : agents.at(-1));
  }

  step(frames) {
    this.goToFrame(Math.floor(this.frameIndex) + frames);
  }

  goToFrame(index) {
    this.setPlaying(false);
    this.frameIndex = clamp(index, 0, this.lastIndex);
    this.draw();
  }

  setPlaying(playing) {
    this.playing = playing;
    byId("play").textContent = playing ? "Pause" : "Play";
    cancelAnimationFrame(this.animation);
    const startsAgain = playing && !this.live && this.frameIndex >= this.lastIndex;
    this.frameIndex = startsAgain ? 0 : Math.floor(this.frameIndex);
    if (playing) this.animateFrom(performance.now());
    this.draw();
  }

  animateFrom(beforeMs) {
    this.animation = requestAnimationFrame((nowMs) => {
      // A live view stays about a second behind the newest tick, and so keeps the flight's own pace.
      const framesPerSecond = this.live ? this.lastIndex - this.frameIndex : Number(byId("speed").value);
      const elapsedSeconds = Math.max(0, nowMs - beforeMs) / 1000;
      this.frameIndex = clamp(this.frameIndex + elapsedSeconds * framesPerSecond, 0, this.lastIndex);
      if (this.live || this.frameIndex < this.lastIndex) this.animateFrom(nowMs);
      else this.setPlaying(false);
      this.draw();
    });
  }

  handleKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || !this.flight.data) return;
    const focused = event.target.tagName;
    if (event.key in AGENT_KEYS) {
      this.chooseAdjacent(AGENT_KEYS[event.key]);
    } else if (event.key in STEP_KEYS && focused !== "SELECT") {
      this.step(STEP_KEYS[event.key]);
    } else if (event.key === " " && focused !== "BUTTON" && focused !== "SELECT") {
      this.setPlaying(!this.playing);
    } else {
      return;
    }
    event.preventDefault();
  }

  redraw() {
    this.shownFrame = null;
    this.draw();
  }

  // The map moves between frames. Everything else changes only with the frame.
  draw() {
    const frame = this.flight.frames[Math.floor(this.frameIndex)];
    if (!frame) return;
    this.map.draw(this.frameIndex, this.chosen);
    if (!this.playing) this.savePlace(frame.tick);
    if (frame === this.shownFrame) return;
    this.shownFrame = frame;
    byId("time").value = Math.floor(this.frameIndex);
    byId("time").ariaValueText = `tick ${frame.tick}`;
    byId("clock").textContent = `tick ${frame.tick}`;
    byId("episode").textContent = `episode ${frame.episode}`;
    this.charts.moveCursor(frame.tick);
    showAgent(this.flight, frame, this.chosen);
  }

  async followLive() {
    this.live = true;
    this.setPlaying(true);
    let failedPolls = 0;
    while (this.live) {
      const newestTick = this.flight.frames.at(-1)?.tick ?? 0;
      const data = await fetchDataFrom(Math.max(0, newestTick - REFETCHED_TICKS));
      // New data draws the tables and charts anew, and a click on an element that is replaced would be lost.
      while (this.pointerIsDown) await sleep(50);
      failedPolls = data ? 0 : failedPolls + 1;
      this.live = !data?.over && failedPolls < MOST_FAILED_POLLS;
      if (!data) this.liveState = "no answer from the flight, so this may be out of date";
      else this.liveState = data.over ? "the flight has ended" : "live";
      if (data?.frames) this.take(data);
      else if (this.flight.data) this.showHeader(this.flight.data);
      else if (this.liveState !== "live") byId("subtitle").textContent = this.liveState;
      await sleep(POLL_MS);
    }
  }
}

const sleep = (milliseconds) => new Promise((wake) => setTimeout(wake, milliseconds));

// Null if the server does not answer.
async function fetchDataFrom(tick) {
  try {
    const reply = await fetch(String(tick));
    return await reply.json();
  } catch {
    return null;
  }
}

packedData().then((data) => (data ? new Player().take(data) : new Player().followLive()));
