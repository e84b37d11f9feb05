// The panel of the chosen agent: what it observed, what it chose, and whom it heard.

const SHOWN_ACTIONS = 8;
const VIEW_SIDE_PX = 176;
const THING_NAMES = { pois: "users", uavs: "UAVs" };
const UNCOUNTED_THINGS = ["walls", "team"];

const percent = (share) => `${(100 * share).toFixed(1)}%`;
const remark = (words) => element("p", { className: "remark wide" }, words);

function panelSection(title, className, ...children) {
  return element("section", { className }, element("h3", {}, title), ...children);
}

// Names one group's actions, as ActionNames in legend.py does.
class ActionNames {
  constructor({ names = [], partOffsets = [] } = {}) {
    this.names = names;
    this.partOffsets = partOffsets;
  }

  indices(action) {
    return Array.isArray(action) ? action.map((choice, part) => this.partOffsets[part] + choice) : [action];
  }

  describe(action) {
    if (this.names.length) {
      const parts = this.indices(action).map((index) => this.names[index]);
      return parts.join(", ");
    }
    return Array.isArray(action) ? action.map((value) => value.toFixed(2)).join(", ") : String(action);
  }
}

function observationSection([values, view], offsets) {
  const title = "What the agent observed";
  const words = Object.entries(values).map(([name, value]) => `${name} ${[value].flat().join(", ")}`);
  const valueList = element("p", { id: "values" }, words.join(" · "));
  if (!offsets.length) return panelSection(title, "", valueList);

  const things = Object.entries(view)
    .map(([kind, [cells, amounts]]) => ({ kind, cells, amounts }))
    .filter(({ cells }) => cells.length);
  // Things that fill a cell are drawn first, under the others.
  const layer = ({ kind }) => (thingSymbol(kind).shape === "cell" ? 0 : 1);
  things.sort((a, b) => layer(a) - layer(b));
  const canvas = drawing(VIEW_SIDE_PX, VIEW_SIDE_PX, (context) => drawView(context, things, offsets));
  canvas.role = "img";
  canvas.ariaLabel = title;
  return panelSection(title, "", canvas, element("ul", { className: "key" }, things.map(viewKeyEntry)), valueList);
}

function drawView(context, things, offsets) {
  const reach = Math.max(...offsets.flat().map(Math.abs));
  const cellPx = VIEW_SIDE_PX / (2 * reach + 1);
  const pixels = offsets.map(([dx, dy]) => [VIEW_SIDE_PX / 2 + dx * cellPx, VIEW_SIDE_PX / 2 - dy * cellPx]);
  const gapPx = cellPx > 9 ? 0.5 : -0.2; // small cells overlap, so that no seam shows
  for (const pixel of pixels) drawShape(context, "cell", "#EEF1F4", pixel, cellPx / 2 - gapPx);
  for (const { kind, cells, amounts } of things) {
    for (const [index, cell] of cells.entries())
      drawThing(context, kind, amounts[index] ?? 1, pixels[cell], cellPx / 2);
  }
}

function viewKeyEntry({ kind, cells, amounts }) {
  const name = THING_NAMES[kind] ?? kind;
  if (UNCOUNTED_THINGS.includes(kind)) return keyEntry(name, thingSymbol(kind));
  const total = amounts.length ? amounts.reduce((sum, amount) => sum + Math.max(0, amount), 0) : cells.length;
  return keyEntry(`${name} ${total}`, thingSymbol(kind));
}

function choiceSection(decision, actions) {
  const usesMessages = Boolean(decision.heard);
  const aloneAction = element("b", {}, actions.describe(decision.alone.action));
  const aloneLine = usesMessages
    ? element("p", { id: "alone" }, "With no radio the agent would have chosen ", aloneAction, ".")
    : element("p", {}, "This policy exchanges no messages.");
  if (!decision.choice.probabilities.length) return panelSection("What the agent chose", "", aloneLine);
  return panelSection("Likeliest actions", "", probabilityTable(decision, actions, usesMessages), aloneLine);
}

function probabilityTable(decision, actions, usesMessages) {
  const asFlown = decision.choice.probabilities;
  const withNoRadio = decision.alone.probabilities;
  const flown = actions.indices(decision.flown);
  const alwaysShown = new Set([...flown, ...actions.indices(decision.alone.action)]);
  const importance = (index) => (alwaysShown.has(index) ? 2 : Math.max(asFlown[index], withNoRadio[index]));
  const ranked = [...asFlown.keys()].sort((a, b) => importance(b) - importance(a));
  const shown = ranked.slice(0, Math.max(SHOWN_ACTIONS, alwaysShown.size)).sort((a, b) => asFlown[b] - asFlown[a]);

  const columns = [{ heading: "as flown", probabilities: asFlown, colour: COLOUR.blue }];
  if (usesMessages) columns.push({ heading: "with no radio", probabilities: withNoRadio, colour: COLOUR.grey });
  const rows = shown.map((index) => [
    actions.names[index],
    ...columns.map(({ probabilities, colour }) => bar(probabilities[index], percent(probabilities[index]), colour, 44)),
  ]);
  const header = ["action", ...columns.map((column) => column.heading)];
  const table = element("table", { id: "actions" }, tableParts(header, rows));
  for (const index of flown) table.tBodies[0].rows[shown.indexOf(index)].className = "chosen";
  return table;
}

function sendersSection(decision, flight, frame) {
  const exchanges = messagesBySender(decision);
  const senders = new Set(exchanges.flatMap((messages) => [...messages.keys()]));
  for (const link of flight.linksAt(frame)) {
    if (link.receiver === decision.agent) senders.add(link.sender);
  }
  const columns = [];
  for (const [exchange, messages] of exchanges.entries()) {
    const reportsAttention = messages.get(decision.agent).attention !== null;
    if (reportsAttention) {
      columns.push({ heading: `attention ${exchange + 1}`, cell: (sender) => attentionBar(messages.get(sender)) });
    }
    const arrival = (sender) => (sender === decision.agent ? "" : describeArrival(messages.get(sender), flight));
    columns.push({ heading: `message ${exchange + 1}`, cell: arrival });
  }
  const rows = [...senders].map((sender) => [
    sender === decision.agent ? "itself" : flight.nameOf(sender),
    ...columns.map((column) => column.cell(sender)),
  ]);
  const header = ["sender", ...columns.map((column) => column.heading)];
  return panelSection("Whom the agent heard", "wide", element("table", { id: "heard" }, tableParts(header, rows)));
}

function attentionBar(message) {
  const attention = message?.attention ?? null;
  return attention === null ? "" : bar(attention, attention.toFixed(2), COLOUR.green);
}

function describeArrival(message, flight) {
  if (!message) return "lost";
  if (!message.age) return "on time";
  const age = message.age === 1 ? "1 tick" : `${message.age} ticks`;
  return `${age} old (${message.lost ? "lost" : flight.wordForLate()})`;
}

function whyNoDecision(flight, frame, agent) {
  if (agent === null) return "Click an agent to see why it does what it does.";
  if (!flight.nodes.has(agent)) return `The record of agent ${agent} is missing.`;
  if (flight.isInWindow(frame.tick)) return "This agent's node has no record of this tick.";
  return "This tick is only in the overview.";
}

function showAgent(flight, frame, agent) {
  const decision = flight.decisions.get(frame.tick)?.get(agent);
  if (!decision) {
    byId("outcome").textContent = "";
    byId("decision").replaceChildren(remark(whyNoDecision(flight, frame, agent)));
    return;
  }
  const legend = flight.data.legends[decision.policy];
  const actions = new ActionNames(legend?.actions[decision.group]);
  const outcome = [held(decision) ? "held" : `chose ${actions.describe(decision.flown)}`];
  if (decision.interventions) outcome.push(`the safety envelope stepped in: ${decision.interventions.join(", ")}`);
  byId("outcome").textContent = outcome.join(" · ");

  const sections = [];
  if (flight.data.world.hasPositions && !decision.position) {
    sections.push(remark("The node did not know its position at this tick."));
  }
  if (decision.seen) sections.push(observationSection(decision.seen, legend.offsets));
  if (decision.choice) {
    sections.push(choiceSection(decision, actions));
  } else if (!held(decision)) {
    sections.push(remark(`This tick is not replayed, because the file of policy ${decision.policy} is missing.`));
  }
  if (decision.heard) sections.push(sendersSection(decision, flight, frame));
  byId("decision").replaceChildren(...sections);
}
