// The tables under the charts: the episodes, the nodes, and the interventions and restarts.

const sum = (countsByName) => Object.values(countsByName).reduce((total, count) => total + count, 0);
const textButton = (label, onclick) => element("button", { type: "button", onclick }, label);

// A column has a `heading`, a function `value` that gives what its rows are sorted by, and may have one for its `cell`.
class SortableTable {
  sortedBy = null;
  descending = false;

  constructor(id) {
    this.table = byId(id);
  }

  show(columns, rows) {
    this.columns = columns;
    this.rows = rows;
    const sortColumn = columns.find(({ heading }) => heading === this.sortedBy);
    const sorted = sortColumn ? rows.toSorted((a, b) => this.compare(sortColumn.value(a), sortColumn.value(b))) : rows;
    const headings = columns.map(({ heading }) => textButton(heading, () => this.sortBy(heading)));
    const cells = sorted.map((row) => columns.map(({ value, cell = value }) => cell(row)));
    this.table.replaceChildren(...tableParts(headings, cells));
    if (sortColumn) headings[columns.indexOf(sortColumn)].parentElement.ariaSort = this.order();
  }

  order() {
    return this.descending ? "descending" : "ascending";
  }

  compare(a, b) {
    const ascending = typeof a === "string" ? a.localeCompare(b) : a - b;
    return this.descending ? -ascending : ascending;
  }

  // The first click puts the highest on top, since that is where trouble is.
  sortBy(heading) {
    this.descending = heading !== this.sortedBy || !this.descending;
    this.sortedBy = heading;
    this.show(this.columns, this.rows);
    this.table.querySelector("[aria-sort] button").focus();
  }
}

class FlightTables {
  episodes = new SortableTable("episodes");
  nodes = new SortableTable("nodes");
  events = new SortableTable("events");

  // `onPick` is called with an agent, a tick, or both.
  constructor(flight, onPick) {
    this.flight = flight;
    this.onPick = onPick;
  }

  show() {
    const { episodes, nodes, events } = this.flight.data;
    if (episodes.length) this.episodes.show(this.episodeColumns(episodes[0]), episodes);
    this.nodes.show(this.nodeColumns(), nodes);
    this.events.show(this.eventColumns(), events);
    byId("events-section").hidden = !events.length;
  }

  link(label, target) {
    return textButton(label, () => this.onPick(target));
  }

  episodeColumns({ scores }) {
    const link = (episode) => this.link(episode.number, { tick: episode.first_tick });
    const scoreColumn = (name) => ({
      heading: name.replace("cfe", "CFE").replaceAll("_", " "),
      value: (episode) => episode.scores[name],
      cell: (episode) => episode.scores[name]?.toFixed(4) ?? "–",
    });
    const numberColumn = { heading: "episode", value: (episode) => episode.number, cell: link };
    return [numberColumn, ...Object.keys(scores).map(scoreColumn)];
  }

  nodeColumns() {
    const meanMs = (node) => node.busy_ms / node.ticks;
    const link = ({ agent }) => this.link(this.flight.labelOf(agent), { agent });
    const countsColumn = (heading, counts) => ({
      heading,
      value: (node) => sum(node[counts]),
      cell: (node) => listCounts(node[counts]),
    });
    return [
      { heading: "node", value: (node) => node.agent, cell: link },
      { heading: "ticks", value: (node) => node.ticks, cell: describeTicks },
      { heading: "mean ms", value: meanMs, cell: (node) => meanMs(node).toFixed(1) },
      { heading: "worst ms", value: (node) => node.worst_ms, cell: (node) => this.worstTick(node) },
      { heading: "missed deadlines", value: (node) => node.missed },
      { heading: "bytes a tick", value: (node) => Math.round(node.bytes / node.ticks) },
      countsColumn("dropped", "dropped"),
      { heading: "restarts", value: (node) => node.restarts },
      countsColumn("safety interventions", "interventions"),
    ];
  }

  worstTick(node) {
    if (node.worst_tick === null) return "–";
    const share = node.deadline_ms ? node.worst_ms / node.deadline_ms : 0;
    const deadline = node.deadline_ms ? ` of ${Number(node.deadline_ms.toFixed(1))}` : "";
    const words = `${node.worst_ms.toFixed(1)}${deadline}, at tick ${node.worst_tick}`;
    const link = this.link(words, { agent: node.agent, tick: node.worst_tick });
    return bar(share, link, share > 1 ? COLOUR.red : COLOUR.blue);
  }

  eventColumns() {
    const link = (event) => this.link(event.first_tick, { agent: event.agent, tick: event.first_tick });
    return [
      { heading: "from tick", value: (event) => event.first_tick, cell: link },
      { heading: "ticks", value: (event) => event.last_tick - event.first_tick + 1 },
      { heading: "node", value: (event) => event.agent, cell: (event) => this.flight.labelOf(event.agent) },
      { heading: "reason", value: (event) => event.what.replaceAll("_", " ") },
    ];
  }
}

function describeTicks(node) {
  const parts = [node.ticks];
  if (node.gaps) parts.push(`and ${node.gaps} not recorded`);
  if (node.silent_from !== null) parts.push(`silent from tick ${node.silent_from}`);
  return parts.join(", ");
}

function listCounts(countsByName) {
  const counts = Object.entries(countsByName).map(([name, count]) => `${count} ${name}`);
  return counts.length ? counts.join(", ") : "–";
}
