// What the charts share: a sharp canvas in the page's colours, scales and axes.

/** @typedef {CanvasRenderingContext2D} Pen */
/** @typedef {{at: (value: number) => number, ticks: number[]}} Scale */
/** @typedef {{left: number, right: number, top: number, bottom: number}} Area */

/** @type {Map<string, string>} */
const knownColours = new Map();
/** @type {(() => void)[]} */
const redraws = [];
const FONT = getComputedStyle(document.body).fontFamily;

/**
 * A canvas cannot resolve `light-dark()`, so an element does.
 * @param {string} name
 */
function colour(name) {
  if (!knownColours.has(name)) {
    const sample = document.body.appendChild(document.createElement("i"));
    sample.style.color = `var(--${name})`;
    knownColours.set(name, getComputedStyle(sample).color);
    sample.remove();
  }
  return knownColours.get(name) ?? "";
}

/** @param {number} series */
const seriesColour = (series) => colour(`series-${data.series[series][1]}`);

function redrawAll() {
  knownColours.clear();
  redraws.forEach((redraw) => redraw());
}

/**
 * Keeps a canvas drawn as its size and the theme change. Returns the function that draws it again.
 * @param {HTMLCanvasElement} canvas
 * @param {(pen: Pen, width: number, height: number) => void} draw
 */
function keepDrawn(canvas, draw) {
  const pen = /** @type {Pen} */ (canvas.getContext("2d"));
  const redraw = () => {
    const { clientWidth: width, clientHeight: height } = canvas;
    canvas.width = Math.round(width * devicePixelRatio);
    canvas.height = Math.round(height * devicePixelRatio);
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, { font: `11px ${FONT}`, textBaseline: "middle", lineJoin: "round" });
    if (width > 0) draw(pen, width, height);
  };
  new ResizeObserver(redraw).observe(canvas);
  redraws.push(redraw);
  return redraw;
}

/**
 * The least round step that is not below `rough`.
 * @type {(rough: number, isBinary?: boolean) => number}
 */
function roundStep(rough, isBinary = false) {
  if (isBinary) return 2 ** Math.ceil(Math.log2(Math.max(1, rough)));
  const power = 10 ** Math.floor(Math.log10(Math.max(1, rough)));
  return power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
}

/** @type {(least: number, most: number, from: number, to: number, step: number) => Scale} */
function linearScale(least, most, from, to, step) {
  const first = Math.ceil(least / step);
  const ticks = Array.from(
    { length: Math.floor(most / step) - first + 1 },
    (_, index) => (first + index) * step,
  );
  return { at: (value) => from + ((to - from) * (value - least)) / (most - least), ticks };
}

/**
 * From zero to a round value.
 * @type {(most: number, area: Area, isBinary?: boolean) => Scale}
 */
function heightScale(most, { top, bottom }, isBinary) {
  const step = roundStep(most / Math.max(2, Math.floor((bottom - top) / 30)), isBinary);
  return linearScale(0, Math.max(1, Math.ceil(most / step)) * step, bottom, top, step);
}

/**
 * Between powers of ten.
 * @type {(least: number, most: number, from: number, to: number) => Scale}
 */
function logScale(least, most, from, to) {
  const low = Math.floor(Math.log10(Math.max(1, least)) + 1e-9);
  const high = Math.max(low + 1, Math.ceil(Math.log10(Math.max(1, most)) - 1e-9));
  return {
    at: (value) => from + ((to - from) * (Math.log10(Math.max(1, value)) - low)) / (high - low),
    ticks: Array.from({ length: high - low + 1 }, (_, index) => 10 ** (low + index)),
  };
}

/** @type {(pen: Pen, text: string, x: number, y: number, align: CanvasTextAlign, ink?: string) => void} */
function write(pen, text, x, y, textAlign, ink = "muted") {
  Object.assign(pen, { fillStyle: colour(ink), textAlign });
  pen.fillText(text, x, y);
}

/** @type {(pen: Pen, area: Area, scale: Scale, label: (value: number) => string) => void} */
function drawLeftAxis(pen, { left, right }, { at, ticks }, label) {
  for (const tick of ticks) {
    pen.fillStyle = colour("rule");
    pen.fillRect(left, Math.round(at(tick)), right - left, 1);
    write(pen, label(tick), left - 8, at(tick), "right");
  }
}

/**
 * A label that would touch the last is left out.
 * @type {typeof drawLeftAxis}
 */
function drawBottomAxis(pen, { bottom }, { at, ticks }, label) {
  let free = -Infinity;
  for (const tick of ticks) {
    const half = pen.measureText(label(tick)).width / 2;
    const x = Math.min(at(tick), pen.canvas.clientWidth - half);
    pen.fillStyle = colour("rule");
    pen.fillRect(Math.round(at(tick)), bottom, 1, 5);
    if (x - half < free) continue;
    write(pen, label(tick), x, bottom + 14, "center");
    free = x + half + 8;
  }
}

/** @type {(pen: Pen, x: number, y: number, radius: number, fill: string) => void} */
function drawDot(pen, x, y, radius, fill) {
  pen.fillStyle = fill;
  pen.beginPath();
  pen.arc(x, y, radius, 0, 2 * Math.PI);
  pen.fill();
}

/**
 * A line with a wash below it. Of the points in one column of pixels, only those that show are drawn.
 * @param {Pen} pen
 * @param {number} floor
 * @param {string} ink
 * @param {(point: (x: number, y: number) => void) => void} eachPoint
 */
function drawCurve(pen, floor, ink, eachPoint) {
  /** @type {{x: number, first: number, top: number, bottom: number, last: number}[]} */
  const columns = [];
  eachPoint((x, y) => {
    const column = columns[columns.length - 1];
    if (!column || Math.abs(x - column.x) >= 1) {
      columns.push({ x, first: y, top: y, bottom: y, last: y });
    } else {
      column.top = Math.min(column.top, y);
      column.bottom = Math.max(column.bottom, y);
      column.last = y;
    }
  });
  if (columns.length === 0) return;
  const [line, wash] = [new Path2D(), new Path2D()];
  wash.moveTo(columns[0].x, floor);
  Object.assign(pen, { strokeStyle: ink, fillStyle: ink, lineWidth: 1.5 });
  columns.forEach(({ x, first, top, bottom, last }, index) => {
    // One long zigzag would take the browser far longer to stroke.
    if (bottom - top > 1) pen.fillRect(x - 0.75, top, 1.5, bottom - top);
    const isCrowded = bottom - top > 1 && x - columns[index - 1]?.x < 2;
    if (!isCrowded) line.lineTo(x, first);
    line.moveTo(x, last);
    wash.lineTo(x, isCrowded ? top : first);
    if (!isCrowded) wash.lineTo(x, last);
  });
  wash.lineTo(columns[columns.length - 1].x, floor);
  pen.stroke(line);
  pen.globalAlpha = 0.12;
  pen.fill(wash);
  pen.globalAlpha = 1;
}
