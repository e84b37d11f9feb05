// How agents and things are drawn. Every kind has a shape as well as a colour.

// `size` is a share of the radius that the thing is drawn with.
const symbol = (shape, colour, size = 1) => ({ shape, colour, size });

const THING_SYMBOLS = {
  "served users": symbol("circle", COLOUR.green, 0.55),
  "unserved users": symbol("cross", "#6B7580", 0.55),
  "open goals": symbol("cross", "#6B7580", 0.7),
  "reached goals": symbol("circle", COLOUR.green, 1.5),
  pois: symbol("circle", COLOUR.green, 0.8),
  uavs: symbol("diamond", COLOUR.blue, 1.3),
  walls: symbol("cell", "#C3CAD2"),
  food: symbol("cell", COLOUR.green),
  "resource points": symbol("cross", COLOUR.orange, 0.8),
  prey: symbol("diamond", COLOUR.orange),
  others: symbol("diamond", COLOUR.orange),
  team: symbol("cell", COLOUR.blue),
  hunters: symbol("circle", COLOUR.ink, 0.6),
  "red treasure": symbol("diamond", COLOUR.red, 0.7),
  "blue treasure": symbol("triangle", COLOUR.sky, 0.7),
  "red points": symbol("cross", COLOUR.red, 0.8),
  "blue points": symbol("cross", COLOUR.blue, 0.8),
  "red banks": symbol("square", COLOUR.red, 0.9),
  "blue banks": symbol("square", COLOUR.blue, 0.9),
  banks: symbol("square", COLOUR.purple, 0.9),
  points: symbol("cross", COLOUR.purple, 0.8),
  treasure: symbol("diamond", COLOUR.green, 0.7),
  "carried treasure": symbol("triangle", COLOUR.orange, 0.5),
};
const PALER_WHEN_FEW = /food|treasure/;
const GROUP_SHAPES = ["circle", "square", "square", "triangle", "diamond"];
const GROUP_COLOURS = [COLOUR.ink, COLOUR.red, COLOUR.blue, COLOUR.green, COLOUR.purple, COLOUR.orange];
const POLYGONS = {
  diamond: [
    [0, -1],
    [1, 0],
    [0, 1],
    [-1, 0],
  ],
  triangle: [
    [0, -1],
    [1, 0.8],
    [-1, 0.8],
  ],
};

function thingSymbol(kind) {
  return THING_SYMBOLS[kind] ?? symbol("circle", COLOUR.blue, 0.6);
}

function groupSymbol(group, groupCount) {
  if (groupCount <= 1) return symbol("circle", COLOUR.blue);
  return symbol(GROUP_SHAPES[group % GROUP_SHAPES.length], GROUP_COLOURS[group % GROUP_COLOURS.length]);
}

function drawShape(context, shape, colour, [x, y], radius) {
  context.beginPath();
  if (shape === "cross") {
    context.strokeStyle = colour;
    context.lineWidth = 1.3;
    for (const slope of [1, -1]) {
      context.moveTo(x - radius, y - slope * radius);
      context.lineTo(x + radius, y + slope * radius);
    }
    context.stroke();
    return;
  }
  if (shape in POLYGONS) {
    for (const [dx, dy] of POLYGONS[shape]) context.lineTo(x + dx * radius, y + dy * radius);
  } else if (shape === "circle") {
    context.arc(x, y, radius, 0, 2 * Math.PI);
  } else {
    context.rect(x - radius, y - radius, 2 * radius, 2 * radius);
  }
  context.closePath();
  context.fillStyle = colour;
  context.fill();
}

function drawThing(context, kind, amount, pixel, radius) {
  // In Surviving's observation, a wall is food of −1.
  const { shape, colour, size } = thingSymbol(amount < 0 ? "walls" : kind);
  if (PALER_WHEN_FEW.test(kind) && amount > 0) context.globalAlpha = Math.min(1, 0.25 + 0.13 * amount);
  drawShape(context, shape, colour, pixel, radius * size);
  context.globalAlpha = 1;
}

function drawCoverage(context, [x, y], radius) {
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
  context.fillStyle = "#0072B216";
  context.strokeStyle = "#0072B270";
  context.lineWidth = 1;
  context.fill();
  context.stroke();
}

function drawRadioRange(context, [x, y], radius, isSquare = false) {
  context.beginPath();
  if (isSquare) context.rect(x - radius, y - radius, 2 * radius, 2 * radius);
  else context.arc(x, y, radius, 0, 2 * Math.PI);
  context.strokeStyle = COLOUR.ink;
  context.lineWidth = 1;
  context.setLineDash([4, 4]);
  context.stroke();
  context.setLineDash([]);
}

function keyEntry(name, { shape, colour }) {
  const swatch = drawing(14, SWATCH_HEIGHT, (context) => drawShape(context, shape, colour, [7, 7], 4.5));
  return element("li", {}, swatch, name);
}

function rangeKeyEntry(name, drawRange) {
  const swatch = drawing(18, SWATCH_HEIGHT, (context) => drawRange(context, [9, 7], 6));
  return element("li", {}, swatch, name);
}
