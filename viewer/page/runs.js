// The page of learning curves. Figures named GROUP/LINE share one chart for each group and variant.

function figureTitle(name) {
  return name.replaceAll("_", " ").replace("cfe", "CFE").replace("lambda", "λ").replace(/^q /, "Q ");
}

class RunsPage {
  charts = new Map();
  hiddenVariants = new Set();

  constructor(variants) {
    this.variants = variants;
    byId("variants").append(...variants.map((variant, number) => this.checkbox(variant, number)));
    byId("axis").onchange = () => this.draw();
  }

  checkbox(variant, number) {
    const box = element("input", { type: "checkbox", checked: true });
    box.onchange = () => {
      if (box.checked) this.hiddenVariants.delete(variant);
      else this.hiddenVariants.add(variant);
      this.draw();
    };
    const name = variant.seeds > 1 ? `${variant.name} (${variant.seeds} seeds)` : variant.name;
    return element("label", {}, box, lineSwatch(lineStyle(number)), name);
  }

  // Maps each chart's title to { lines, isGroup }.
  chartContents(axis) {
    const contents = new Map();
    for (const [number, variant] of this.variants.entries()) {
      for (const [figure, byAxis] of Object.entries(variant.curves)) {
        const [episodes, minutes, steps, y, low, high] = byAxis[axis];
        const [group, lineName] = figure.split(/\/(.*)/);
        const isGroup = Boolean(lineName);
        const namesVariant = isGroup && this.variants.length > 1;
        const title = namesVariant ? `${figureTitle(group)}: ${variant.name}` : figureTitle(group);
        if (!contents.has(title)) contents.set(title, { lines: [], isGroup });
        if (this.hiddenVariants.has(variant)) continue;
        const { lines } = contents.get(title);
        const x = { episodes, minutes, steps }[axis];
        const band = variant.seeds > 1 ? { low, high } : {};
        lines.push({ name: lineName ?? variant.name, x, y, ...lineStyle(isGroup ? lines.length : number), ...band });
      }
    }
    return contents;
  }

  draw() {
    const axis = byId("axis").value;
    for (const [title, { lines, isGroup }] of this.chartContents(axis)) {
      if (!this.charts.has(title)) {
        this.charts.set(title, new Chart(byId("curves"), title, { height: 250, showKey: isGroup }));
      }
      const chart = this.charts.get(title);
      chart.axis = axis;
      chart.show(lines);
    }
  }
}

packedData().then((data) => new RunsPage(data.variants).draw());
