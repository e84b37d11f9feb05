// The charts of the scores and of the fleet's health over the whole flight.

class OverviewCharts {
  charts = new Map();

  constructor(flight, onRange) {
    this.flight = flight;
    this.onRange = onRange;
  }

  show(chosen) {
    const { overview, nodes } = this.flight.data;
    const scores = namedLines(overview.score);
    byId("scores-section").hidden = !scores.length;
    for (const line of scores) this.showChart("scores", line.name.replace("cfe", "CFE"), [line], { showKey: false });

    const tickTimes = this.fleetLines(overview.worst, chosen);
    const deadlineMs = nodes[0]?.deadline_ms;
    if (deadlineMs) tickTimes.push({ ...this.levelLine("deadline", deadlineMs, COLOUR.red), dash: [6, 4] });
    this.showHealthChart("Tick time, ms", tickTimes);
    this.showHealthChart("Bytes sent in a tick", this.fleetLines(overview.bytes, chosen));
    this.showHealthChart("Messages dropped", this.countLines(overview.dropped));
    this.showHealthChart("Restarts and interventions", this.countLines(overview.event));
  }

  showHealthChart(title, lines) {
    this.showChart("health", title, lines, { fromZero: true });
  }

  showChart(parentId, title, lines, options) {
    if (!this.charts.has(title)) {
      this.charts.set(title, new Chart(byId(parentId), title, { axis: "tick", onRange: this.onRange, ...options }));
    }
    const x = this.flight.data.overview.ticks;
    this.charts.get(title).show(lines.map((line, number) => ({ x, ...lineStyle(number), ...line })));
  }

  // The highest and the median node at each tick, and the chosen one.
  fleetLines(valuesByAgent, chosen) {
    const sortedByTick = this.flight.data.overview.ticks.map((_, bin) =>
      Object.values(valuesByAgent)
        .map((values) => values[bin])
        .filter((value) => value !== null)
        .sort((a, b) => a - b),
    );
    const highest = sortedByTick.map((values) => values.at(-1) ?? null);
    const median = sortedByTick.map((values) => values[Math.floor(values.length / 2)] ?? null);
    const lines = [
      { name: "highest node", y: highest, colour: COLOUR.grey },
      { name: "median node", y: median, colour: COLOUR.blue },
    ];
    if (valuesByAgent[chosen]) {
      lines.push({ name: this.flight.nameOf(chosen), y: valuesByAgent[chosen], colour: COLOUR.orange });
    }
    return lines;
  }

  countLines(countsByCause) {
    const lines = namedLines(countsByCause);
    return lines.length ? lines : [this.levelLine("none", 0, COLOUR.grey)];
  }

  levelLine(name, level, colour) {
    return { name, y: this.flight.data.overview.ticks.map(() => level), colour };
  }

  moveCursor(tick) {
    for (const chart of this.charts.values()) chart.moveCursor(tick);
  }
}

function namedLines(valuesByName) {
  return Object.entries(valuesByName).map(([name, y]) => ({ name: name.replaceAll("_", " "), y }));
}
