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
  const factor = (to - from) / (most - least);
  return { at: (value) => from + factor * (value - least), ticks };
}

/**
 * From zero to a round value.
 * @type {(most: number, area: Area, isBinary?: boolean) => Scale}
 */
function heightScale(most, { top, bottom }, isBinary = false) {
  const step = roundStep(most / Math.max(2, Math.floor((bottom - top) / 30)), isBinary);
  return linearScale(0, Math.max(1, Math.ceil(most / step)) * step, bottom, top, step);
}

/**
 * Between round values.
 * @type {(least: number, most: number, from: number, to: number) => Scale}
 */
function logScale(least, most, from, to) {
  const round = Array.from({ length: 60 }, (_, index) => [1, 2, 5][index % 3] * 10 ** Math.floor(index / 3));
  const first = Math.max(0, partitionPoint(round, (value) => value <= least) - 1);
  const ticks = round.slice(
    first,
    Math.max(
      first + 1,
      partitionPoint(round, (value) => value < most),
    ) + 1,
  );
  const [low, high] = [ticks[0], ticks[ticks.length - 1]];
  const factor = (to - from) / Math.log(high / low);
  return {
    at: (value) => from + factor * Math.log(Math.max(1, value) / low),
    ticks: ticks.length > 6 ? ticks.filter((tick) => String(tick).startsWith("1")) : ticks,
  };
}

/** @type {(pen: Pen, text: string, x: number, y: number, align: CanvasTextAlign, ink?: string) => void} */
function write(pen, text, x, y, textAlign, ink = "muted") {
  Object.assign(pen, { fillStyle: colour(ink), textAlign });
  pen.fillText(text, x, y);
}

/** @type {(pen: Pen, area: Area, scale: Scale, label: (value: number) => string) => void} */
function drawLeftAxis(pen, { left, right, bottom }, { at, ticks }, label) {
  pen.fillStyle = colour("rule");
  pen.fillRect(left, bottom, right - left, 1);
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
  Object.assign(pen, { strokeStyle: ink, fillStyle: ink, lineWidth: 1.5 });
  const [line, wash] = [new Path2D(), new Path2D()];
  wash.moveTo(columns[0].x, floor);
  columns.forEach(({ x, first, top, bottom, last }, index) => {
    const before = columns[index - 1];
    // A long zigzag takes a browser far longer to stroke and fill than as many upright bars.
    if (before && x - before.x < 2.5 && bottom - top > 1) {
      const [from, to] = [Math.min(top, before.last), Math.max(bottom, before.last)];
      pen.fillRect(Math.round(before.x), from - 0.5, Math.round(x) - Math.round(before.x), to - from + 1);
      wash.lineTo(x, top);
    } else {
      if (bottom - top > 1) pen.fillRect(x - 0.75, top, 1.5, bottom - top);
      line.lineTo(x, first);
      wash.lineTo(x, first);
      wash.lineTo(x, last);
    }
    line.moveTo(x, last);
  });
  wash.lineTo(columns[columns.length - 1].x, floor);
  pen.stroke(line);
  pen.globalAlpha = 0.12;
  pen.fill(wash);
  pen.globalAlpha = 1;
}
