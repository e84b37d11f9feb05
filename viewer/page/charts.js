// Line charts on uPlot, each of which can be saved as CSV.

const LINE_COLOURS = Object.values(COLOUR).filter((colour) => colour !== COLOUR.grey);
const LINE_DASHES = [[], [7, 4], [2, 3]];
const AXIS_STYLE = {
  stroke: "#5B6673",
  font: SMALL_FONT,
  grid: { stroke: "#EEF1F4", width: 1 },
  ticks: { show: false },
  values: (_plot, splits) => splits.map(axisLabel),
};

// When the colours run out, they repeat with another dash.
function lineStyle(number) {
  const round = Math.floor(number / LINE_COLOURS.length);
  return { colour: LINE_COLOURS[number % LINE_COLOURS.length], dash: LINE_DASHES[round % LINE_DASHES.length] };
}

function axisLabel(value) {
  return Math.abs(value) >= 1e4 ? `${value / 1000}k` : String(Number(value.toPrecision(4)));
}

function csvCell(cell) {
  if (typeof cell !== "string") return cell ?? "";
  const looksLikeFormula = /^[=+\-@\t\r]/.test(cell);
  const text = looksLikeFormula ? `'${cell}` : cell;
  return `"${text.replaceAll('"', '""')}"`;
}

function saveCsv(title, rows) {
  const lines = rows.map((row) => `${row.map(csvCell).join()}\r\n`);
  const href = URL.createObjectURL(new Blob(lines, { type: "text/csv" }));
  element("a", { href, download: `${title}.csv` }).click();
}

// A line is { name, x, y, colour, dash }, and may have a band from `low` to `high`.
class Chart {
  // `onRange` is called with the first and last x of a drag across the chart. Without it, a drag zooms.
  constructor(parent, title, { axis, height = 130, showKey = true, fromZero = false, onRange = null }) {
    this.title = title;
    this.axis = axis;
    this.height = height;
    this.fromZero = fromZero;
    this.onRange = onRange;
    this.holder = element("div");
    this.key = element("ul", { className: "key" });
    this.cursor = element("div", { className: "now", hidden: true });
    const saveButton = element("button", { type: "button", ariaLabel: `Save ${title} as CSV` }, "CSV");
    saveButton.onclick = () => this.save();
    const caption = element("figcaption", {}, title, saveButton);
    this.figure = element("figure", {}, caption, this.holder, showKey ? this.key : null);
    parent.append(this.figure);
    new ResizeObserver(() => this.plot?.setSize(this.size())).observe(this.figure);
  }

  size() {
    return { width: this.figure.clientWidth, height: this.height };
  }

  save() {
    const [xs] = this.columns;
    const rows = xs.map((_, row) => this.columns.map((column) => column[row]));
    saveCsv(this.title, [[this.axis, ...this.columnNames], ...rows]);
  }

  show(lines) {
    const series = [{}];
    const bands = [];
    const tables = [];
    this.columnNames = [];
    for (const line of lines) {
      series.push({ stroke: line.colour, dash: line.dash, width: 1.5, points: { show: line.x.length < 3 } });
      this.columnNames.push(line.name);
      tables.push(line.low ? [line.x, line.y, line.low, line.high] : [line.x, line.y]);
      if (line.low) {
        const bandEdge = () => ({ stroke: "transparent", points: { show: false } });
        series.push(bandEdge(), bandEdge());
        bands.push({ series: [series.length - 1, series.length - 2], fill: `${line.colour}26` });
        this.columnNames.push(`${line.name} lowest`, `${line.name} highest`);
      }
    }
    this.columns = tables.length ? uPlot.join(tables) : [[]];
    this.plot?.destroy();
    this.plot = new uPlot({ ...this.plotOptions(lines), series, bands }, this.columns, this.holder);
    this.plot.over.append(this.cursor);
    if (this.onRange) this.listenForDrags(this.plot);
    this.key.replaceChildren(...lines.map((line) => element("li", {}, lineSwatch(line), line.name)));
  }

  plotOptions(lines) {
    const rangeFromZero = (_plot, _lowest, highest) => [0, 1.08 * highest || 1];
    return {
      ...this.size(),
      legend: { show: false },
      padding: [8, 12, 0, 0],
      scales: { x: { time: false }, y: this.fromZero ? { range: rangeFromZero } : {} },
      axes: [
        { ...AXIS_STYLE, size: 20, gap: 3, label: this.axis, labelSize: 15, labelFont: SMALL_FONT },
        { ...AXIS_STYLE, size: 46, space: 24 },
      ],
      cursor: { y: false, points: { show: false }, drag: { setScale: !this.onRange } },
      hooks: { setCursor: [(plot) => this.updateTooltip(plot, lines)], draw: [() => this.placeCursor()] },
    };
  }

  updateTooltip(plot, lines) {
    const row = plot.cursor.idx;
    if (row === null) return;
    const [xs, ...ys] = this.columns;
    const tooltip = [`${this.axis} ${xs[row]}`];
    for (const line of lines) {
      const value = ys[this.columnNames.indexOf(line.name)][row];
      if (typeof value === "number") tooltip.push(`${line.name}: ${value}`);
    }
    plot.over.title = tooltip.join("\n");
  }

  listenForDrags(plot) {
    const xOf = (event) => plot.posToVal(event.clientX - plot.over.getBoundingClientRect().left, "x");
    plot.over.onpointerdown = (down) => {
      plot.over.setPointerCapture(down.pointerId);
      plot.over.onpointerup = (up) => this.onRange(Math.min(xOf(down), xOf(up)), Math.max(xOf(down), xOf(up)));
    };
  }

  moveCursor(x) {
    this.cursorX = x;
    this.placeCursor();
  }

  placeCursor() {
    const left = this.plot.valToPos(this.cursorX, "x");
    this.cursor.hidden = !Number.isFinite(left);
    this.cursor.style.left = `${left}px`;
  }
}
