// What every page uses to make its elements and to draw. The scripts are joined into one, in the order of pages.py.

// Okabe and Ito's colours, which colour-blind readers can tell apart.
const COLOUR = {
  blue: "#0072B2",
  red: "#D55E00",
  green: "#009E73",
  purple: "#CC79A7",
  orange: "#E69F00",
  sky: "#56B4E9",
  ink: "#1C2530",
  grey: "#8A94A0",
};
const SMALL_FONT = "11px system-ui, sans-serif";
const SWATCH_HEIGHT = 14;

const byId = (id) => document.getElementById(id);
const clamp = (value, lowest, highest) => Math.max(lowest, Math.min(value, highest));

// Strings among the children become text, never markup. A child that is null is left out.
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flat().filter((child) => child !== null));
  return made;
}

// A table's head and body. Each row's first cell is its heading.
function tableParts(header, rows) {
  const headings = header.map((name) => element("th", { scope: "col" }, name));
  const bodyRows = rows.map(([heading, ...values]) => {
    const cells = values.map((value) => element("td", {}, value));
    return element("tr", {}, element("th", { scope: "row" }, heading), cells);
  });
  return [element("thead", {}, element("tr", {}, headings)), element("tbody", {}, bodyRows)];
}

function bar(share, label, colour, fullWidth = 56) {
  const fill = element("i");
  fill.style.width = `${Math.min(1, share) * fullWidth}px`;
  fill.style.background = colour;
  return element("span", { className: "bar" }, fill, label);
}

// A cleared context that takes CSS pixels, and is sharp on any screen.
function clearedContext(canvas, width, height) {
  const deviceWidth = Math.round(width * devicePixelRatio);
  const deviceHeight = Math.round(height * devicePixelRatio);
  if (canvas.width !== deviceWidth || canvas.height !== deviceHeight) {
    canvas.width = deviceWidth;
    canvas.height = deviceHeight;
  }
  const context = canvas.getContext("2d");
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, width, height);
  return context;
}

// A canvas of a fixed size, on which `draw` has drawn.
function drawing(width, height, draw) {
  const canvas = element("canvas");
  canvas.style.width = `${width}px`;
  canvas.style.height = `${height}px`;
  draw(clearedContext(canvas, width, height));
  return canvas;
}

function drawLine(context, { colour, dash = [], width = 2 }, from, to) {
  context.beginPath();
  context.setLineDash(dash);
  context.strokeStyle = colour;
  context.lineWidth = width;
  context.moveTo(...from);
  context.lineTo(...to);
  context.stroke();
  context.setLineDash([]);
}

function lineSwatch(style) {
  return drawing(22, SWATCH_HEIGHT, (context) => drawLine(context, style, [0, 7], [22, 7]));
}

// The data that pages.py packed into the page. A live page has none.
async function packedData() {
  const text = byId("data").textContent;
  if (!text) return null;
  const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  const unpacked = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(unpacked).json();
}
