// Draws the world: its things, the agents, and the links between them.

const LINK_STYLES = {
  fresh: { colour: "#1C253099", width: 1 },
  late: { colour: COLOUR.orange, dash: [6, 3], width: 2 },
  lost: { colour: COLOUR.red, dash: [2, 3], width: 2 },
};
const SILENT = { shape: "cross", colour: COLOUR.red };
const MARGIN_PX = 8;
const CLICK_REACH_PX = 24;
const MOST_LABELLED_AGENTS = 24;
const LINKS_BEFORE_FADING = 110;

class WorldMap {
  agentPixels = new Map();

  constructor(canvas, flight) {
    this.canvas = canvas;
    this.flight = flight;
  }

  keyEntries() {
    const { data, frames } = this.flight;
    const entries = data.groups.map((name, group) =>
      keyEntry(name.replace("_", " ").replace("uav", "UAV"), groupSymbol(group, data.groups.length)),
    );
    for (const kind of new Set(frames.flatMap((frame) => Object.keys(frame.scene)))) {
      entries.push(keyEntry(kind, thingSymbol(kind)));
    }
    if (data.nodes.some((node) => node.silent_from !== null)) entries.push(keyEntry("silent node", SILENT));
    if (data.events.length) entries.push(keyEntry("intervention or restart", symbol("circle", COLOUR.orange)));
    if (data.map.ranges.coverage) entries.push(rangeKeyEntry("coverage", drawCoverage));
    if (data.map.ranges.radio) entries.push(rangeKeyEntry("radio range", drawRadioRange));
    if (this.flight.usesMessages) {
      const names = { fresh: "message on time", late: this.flight.wordForLate(), lost: "lost" };
      for (const [state, name] of Object.entries(names)) {
        entries.push(element("li", {}, lineSwatch(LINK_STYLES[state]), name));
      }
    }
    return entries;
  }

  // Chooses the square of the world that is shown.
  fit() {
    const { data, frames } = this.flight;
    const { bounds, cell } = data.map;
    if (bounds && data.world.simulated) {
      const [first, last] = bounds;
      this.extent = { left: first - cell / 2, bottom: first - cell / 2, side: last - first + cell };
      return;
    }
    const positions = frames.flatMap((frame) => Object.values(this.flight.drawnPositions(frame)));
    for (const bound of bounds ?? []) positions.push([bound, bound]);
    const [left, right] = lowestAndHighest(positions.map(([x]) => x));
    const [bottom, top] = lowestAndHighest(positions.map(([, y]) => y));
    const side = 1.1 * Math.max(right - left, top - bottom) || 1;
    this.extent = { left: (left + right - side) / 2, bottom: (bottom + top - side) / 2, side };
  }

  // The position of a body that is several cells wide is that of its lowest cell.
  toPixel([x, y], bodyCells = 1) {
    const toCentre = ((bodyCells - 1) / 2) * this.flight.data.map.cell;
    const fromLeft = (x + toCentre - this.extent.left) * this.scale;
    const fromBottom = (y + toCentre - this.extent.bottom) * this.scale;
    return [MARGIN_PX + fromLeft, this.sidePx - MARGIN_PX - fromBottom];
  }

  // `frameIndex` may lie between two frames.
  draw(frameIndex, chosen) {
    const { map, world } = this.flight.data;
    const frame = this.flight.frames[Math.floor(frameIndex)];
    const context = this.drawBackground();
    this.agentPixels = new Map();
    for (const [agent, position] of this.flight.positionsAt(frameIndex)) {
      this.agentPixels.set(agent, this.toPixel(position, map.body));
    }
    if (map.ranges.coverage) {
      for (const pixel of this.agentPixels.values()) drawCoverage(context, pixel, map.ranges.coverage * this.scale);
    }
    this.drawThings(context, frame);
    this.drawLinks(context, frame, chosen);
    if (this.agentPixels.has(chosen) && world.rCom && world.hasPositions) {
      const isSquare = world.metric === "chebyshev";
      const reach = isSquare ? world.rCom + 0.5 : world.rCom;
      drawRadioRange(context, this.agentPixels.get(chosen), reach * this.scale, isSquare);
    }
    this.drawAgents(context, frame, chosen);
  }

  drawBackground() {
    this.sidePx = this.canvas.clientWidth;
    const innerPx = this.sidePx - 2 * MARGIN_PX;
    this.scale = innerPx / this.extent.side;
    const context = clearedContext(this.canvas, this.sidePx, this.sidePx);
    context.fillStyle = "#FAFBFC";
    context.fillRect(MARGIN_PX, MARGIN_PX, innerPx, innerPx);
    context.strokeStyle = "#AAB3BD";
    context.lineWidth = 1;
    context.strokeRect(MARGIN_PX - 0.5, MARGIN_PX - 0.5, innerPx + 1, innerPx + 1);
    return context;
  }

  // UAV-MBS, the world with coverage, has cells too small to see. Things in the grid worlds fill a cell.
  thingRadius() {
    const { ranges } = this.flight.data.map;
    if (ranges.arrival) return Math.max(3, ranges.arrival * this.scale);
    return ranges.coverage ? Math.min(4.5, 2 * this.scale) : this.scale / 2;
  }

  agentRadius() {
    const { bounds, ranges, body, cell } = this.flight.data.map;
    if (!bounds) return 7;
    if (ranges.coverage) return Math.max(3.5, 1.15 * this.thingRadius());
    return Math.max(3, (cell ? 0.36 : 0.5) * body * this.scale);
  }

  drawThings(context, frame) {
    const radius = this.thingRadius();
    for (const [kind, numbers] of Object.entries(frame.scene)) {
      for (let start = 0; start < numbers.length; start += 3) {
        const [x, y, amount] = numbers.slice(start, start + 3);
        drawThing(context, kind, amount, this.toPixel([x * frame.sceneUnit, y * frame.sceneUnit]), radius);
      }
    }
  }

  // Each half of a link shows what the agent at that end heard.
  drawLinks(context, frame, chosen) {
    const links = this.flight.linksAt(frame);
    const fadedAlpha = clamp(LINKS_BEFORE_FADING / links.length, 0.12, 1);
    for (const { receiver, sender, state } of links) {
      const from = this.agentPixels.get(receiver);
      const to = this.agentPixels.get(sender);
      if (!from || !to) continue;
      context.globalAlpha = receiver === chosen || sender === chosen ? 1 : fadedAlpha;
      drawLine(context, LINK_STYLES[state], from, [(from[0] + to[0]) / 2, (from[1] + to[1]) / 2]);
    }
    context.globalAlpha = 1;
  }

  drawAgents(context, frame, chosen) {
    const ringed = this.flight.agentsWithEvents(frame.tick);
    const radius = this.agentRadius();
    const groupCount = this.flight.data.groups.length;
    context.font = SMALL_FONT;
    for (const [agent, pixel] of this.agentPixels) {
      const { shape, colour } = groupSymbol(this.flight.nodes.get(agent)?.group ?? 0, groupCount);
      const isChosen = agent === chosen;
      if (ringed.has(agent)) drawShape(context, "circle", COLOUR.orange, pixel, radius + 7);
      if (isChosen) drawShape(context, shape, COLOUR.ink, pixel, radius + 4);
      drawShape(context, shape, "#FFF", pixel, isChosen ? radius + 2 : radius + 1);
      const isSilent = this.flight.isSilent(agent, frame.tick);
      drawShape(context, shape, isSilent ? COLOUR.grey : colour, pixel, radius);
      if (isSilent) drawShape(context, SILENT.shape, SILENT.colour, pixel, radius + 4);
      if (isChosen || this.agentPixels.size <= MOST_LABELLED_AGENTS) {
        const [x, y] = pixel;
        context.fillStyle = COLOUR.ink;
        context.fillText(agent, x + radius + 3, y - radius - 1);
      }
    }
  }

  // The agent nearest to a click, or null if none is near.
  agentAt(clickX, clickY) {
    let nearest = null;
    let nearestDistance = CLICK_REACH_PX;
    for (const [agent, [x, y]] of this.agentPixels) {
      const distance = Math.hypot(x - clickX, y - clickY);
      if (distance < nearestDistance) {
        nearest = agent;
        nearestDistance = distance;
      }
    }
    return nearest;
  }
}

// Math.min(...values) would overflow the stack on a long flight.
function lowestAndHighest(values) {
  if (!values.length) return [0, 0];
  return [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];
}
