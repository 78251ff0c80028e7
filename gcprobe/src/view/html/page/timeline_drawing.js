// The time line's panels, which share one axis of time.

/** @typedef {{start: number, length: number, series: number, mark: Mark, process: Process}} Stop */

/**
 * @typedef {object} Scene
 * @property {Process[]} processes
 * @property {Stop[]} stops Those in view, by start.
 * @property {number} from
 * @property {number} to
 * @property {boolean} isLogarithmic
 */

/** @typedef {(pen: Pen, area: Area, time: Scale, scene: Scene) => Scale | void} DrawPanel */
/** @typedef {{title: string, height: number, itemsOf: (process: Process) => unknown[], draw: DrawPanel}} Panel */

/** The two series after these are not of pauses. */
const PAUSE_SERIES = data.series.length - 2;
const TIME_MARGINS = { left: 72, right: 8, title: 36, axis: 26 };

/**
 * Those that reach into the view, and a neighbour on each side.
 * @type {<Item extends number[]>(items: Item[], scene: Scene) => Item[]}
 */
function inView(items, { from, to }) {
  const first = partitionPoint(items, (item) => item[0] + item[1] < from);
  return items.slice(Math.max(0, first - 1), partitionPoint(items, (item) => item[0] <= to) + 1);
}

/** @type {(pen: Pen, area: Area, draw: () => void) => void} */
function within(pen, { left, right, top, bottom }, draw) {
  pen.save();
  pen.beginPath();
  pen.rect(left, top - 6, right - left, bottom - top + 7);
  pen.clip();
  draw();
  pen.restore();
}

/** @typedef {(pen: Pen, area: Area, time: Scale, height: Scale, stops: Stop[]) => void} DrawStops */

/** @type {DrawStops} */
function drawEach(pen, area, time, height, stops) {
  const areBars = stops.some(({ length }) => time.at(length) - time.at(0) > 6);
  for (const { start, length, series } of stops) {
    const [left, right, y] = [time.at(start), time.at(start + length), height.at(length)];
    Object.assign(pen, { fillStyle: seriesColour(series), globalAlpha: 0.35 });
    pen.fillRect(left - 0.75, y, right - left + 1.5, area.bottom - y);
    pen.globalAlpha = 1;
    if (areBars) pen.fillRect(left - 2, y - 1.5, right - left + 4, 3);
    else drawDot(pen, (left + right) / 2, y, 3, seriesColour(series));
  }
}

/**
 * A grid of dots that are stronger where more pauses fall. A rarer kind of pause covers a commoner one.
 * @type {DrawStops}
 */
function drawCrowd(pen, area, time, height, stops) {
  const CELL = 3;
  const [columns, rows] = [Math.ceil(area.right / CELL) + 1, Math.ceil(area.bottom / CELL) + 1];
  const layers = data.series.map(() => new Uint8ClampedArray(columns * rows));
  for (const { start, length, series } of stops) {
    const column = Math.floor(Math.max(area.left, time.at(start)) / CELL);
    layers[series][Math.floor(height.at(length) / CELL) * columns + column] += 1;
  }
  layers.forEach((_, order) => {
    const series = (order + PAUSE_SERIES) % layers.length;
    pen.fillStyle = seriesColour(series);
    layers[series].forEach((crowd, cell) => {
      if (crowd === 0) return;
      pen.globalAlpha = 0.6 + 0.05 * Math.log2(crowd);
      pen.fillRect((cell % columns) * CELL, Math.floor(cell / columns) * CELL, CELL, CELL);
    });
  });
}

/** @type {DrawPanel} */
function drawStops(pen, area, time, { stops, isLogarithmic }) {
  let [least, most] = [stops[0]?.length ?? 0, 0];
  for (const { length } of stops) {
    least = Math.min(least, length);
    most = Math.max(most, length);
  }
  const height = isLogarithmic ? logScale(least, most, area.bottom, area.top) : heightScale(most, area);
  drawLeftAxis(pen, area, height, stops.length > 0 ? roundIn(TIME_UNITS) : () => "");
  within(pen, area, () =>
    (stops.length < area.right / 3 ? drawEach : drawCrowd)(pen, area, time, height, stops),
  );
  return height;
}

/** @type {DrawPanel} */
function drawCycles(pen, area, time, { processes }) {
  pen.fillStyle = colour("wash");
  pen.fillRect(area.left, area.top, area.right - area.left, area.bottom - area.top);
  pen.fillStyle = colour("muted");
  for (const [start, length] of processes.flatMap((process) => process.cycles)) {
    const [left, right] = [
      Math.max(area.left, time.at(start)),
      Math.min(area.right, time.at(start + length)),
    ];
    if (right >= left) pen.fillRect(left, area.top, Math.max(1, right - left), area.bottom - area.top);
  }
}

/**
 * A panel with a curve for each process. An item has a value at its start and, last, one at its end.
 * @type {(itemsOf: (process: Process) => number[][], ink: string, units: Units, suffix: string) => DrawPanel}
 */
const curves = (itemsOf, ink, units, suffix) => (pen, area, time, scene) => {
  const lists = scene.processes.map((process) => inView(itemsOf(process), scene));
  let most = 0;
  for (const list of lists) for (const item of list) most = Math.max(most, item[2], item[item.length - 1]);
  const height = heightScale(most, area, units === BYTE_UNITS);
  drawLeftAxis(pen, area, height, roundIn(units, suffix));
  within(pen, area, () => {
    for (const list of lists) {
      drawCurve(pen, area.bottom, colour(ink), (point) => {
        for (const item of list) {
          point(time.at(item[0]), height.at(item[2]));
          point(time.at(item[0] + item[1]), height.at(item[item.length - 1]));
        }
      });
    }
  });
};

/** @type {(title: string, height: number, itemsOf: (process: Process) => number[][], ink: string, suffix?: string, units?: Units) => Panel} */
const curvePanel = (title, height, itemsOf, ink, suffix = "", units = BYTE_UNITS) => ({
  title,
  height,
  itemsOf,
  draw: curves(itemsOf, ink, units, suffix),
});

/** @type {Panel[]} */
const PANELS = [
  { title: "Pause length", height: 170, itemsOf: (one) => one.marks, draw: drawStops },
  { title: "Concurrent cycles", height: 8, itemsOf: (one) => one.cycles, draw: drawCycles },
  curvePanel("Heap in use", 92, (one) => one.heap, "heap"),
  curvePanel("Allocation rate between pauses", 64, (one) => one.measured, "rate", "/s"),
  curvePanel("Allocation rate, estimated", 64, (one) => one.estimated, "rate", "/s"),
  ...data.counters.map((name, index) =>
    curvePanel(
      name.replace(/^./, (first) => first.toUpperCase()),
      56,
      (one) => one.counted[index],
      "rate",
      "/s",
      COUNT_UNITS,
    ),
  ),
];
const shownPanels = PANELS.filter(({ itemsOf }) => data.processes.some((one) => itemsOf(one).length > 0));
const TIMELINE_HEIGHT = shownPanels.reduce(
  (sum, { height }) => sum + height + TIME_MARGINS.title,
  TIME_MARGINS.axis,
);

/**
 * Returns the scales of time and of the pauses' lengths.
 * @type {(pen: Pen, width: number, scene: Scene) => [Scale, Scale]}
 */
function drawTimeline(pen, width, scene) {
  const area = { left: TIME_MARGINS.left, right: width - TIME_MARGINS.right, top: 0, bottom: 0 };
  const step = roundStep((scene.to - scene.from) / Math.max(2, width / 110));
  const time = linearScale(scene.from, scene.to, area.left, area.right, step);
  const scales = shownPanels.map(({ title, height, draw }) => {
    area.top = area.bottom + TIME_MARGINS.title;
    area.bottom = area.top + height;
    pen.save();
    pen.font = `600 12px ${FONT}`;
    write(pen, title, area.left, area.top - 12, "left", "ink");
    pen.restore();
    return draw(pen, area, time, scene);
  });
  drawBottomAxis(pen, area, time, (tick) => moment(tick, step));
  return [time, scales[0] || time];
}
