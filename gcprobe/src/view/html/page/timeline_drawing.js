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

const TIME_MARGINS = { left: 72, right: 8, title: 30, axis: 26 };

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

/** @type {DrawPanel} */
function drawStops(pen, area, time, { stops, isLogarithmic }) {
  const most = stops.reduce((most, stop) => Math.max(most, stop.length), 0);
  const least = stops.reduce((least, stop) => Math.min(least, stop.length), most);
  const height = isLogarithmic ? logScale(least, most, area.bottom, area.top) : heightScale(most, area);
  drawLeftAxis(pen, area, height, stops.length > 0 ? roundIn(TIME_UNITS) : () => "");
  const width = Math.ceil(area.right);
  within(pen, area, () => {
    if (stops.length < width / 3) {
      for (const { start, length, series } of stops) {
        const [left, right, y] = [time.at(start), time.at(start + length), height.at(length)];
        Object.assign(pen, { fillStyle: seriesColour(series), globalAlpha: 0.45 });
        pen.fillRect(left - 0.75, y, right - left + 1.5, area.bottom - y);
        pen.globalAlpha = 1;
        if (right - left > 6) pen.fillRect(left - 0.75, y - 1, right - left + 1.5, 2);
        else drawDot(pen, (left + right) / 2, y, 3, seriesColour(series));
      }
      return;
    }
    // A crowd is drawn as a grid of dots, in which a rarer kind of pause covers a commoner one.
    const CELL = 2;
    const pauseSeries = data.bins[0]?.[2].length ?? 0;
    /** @type {Map<number, number>[]} */
    const layers = data.series.map(() => new Map());
    for (const { start, length, series } of stops) {
      const cell =
        Math.round(height.at(length) / CELL) * width + Math.max(0, Math.round(time.at(start) / CELL));
      layers[series].set(cell, (layers[series].get(cell) ?? 0) + 1);
    }
    layers.forEach((_, order) => {
      const series = (order + pauseSeries) % layers.length;
      pen.fillStyle = seriesColour(series);
      for (const [cell, crowd] of layers[series]) {
        pen.globalAlpha = Math.min(1, 0.6 + 0.1 * crowd);
        pen.fillRect((cell % width) * CELL - 1.5, Math.floor(cell / width) * CELL - 1.5, 3, 3);
      }
    });
  });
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
 * @type {(itemsOf: (process: Process) => number[][], ink: string, suffix: string) => DrawPanel}
 */
const curves = (itemsOf, ink, suffix) => (pen, area, time, scene) => {
  const lists = scene.processes.map((process) => inView(itemsOf(process), scene));
  let most = 0;
  lists.forEach((list) => list.forEach((item) => (most = Math.max(most, item[2], item[item.length - 1]))));
  const height = heightScale(most, area, true);
  drawLeftAxis(pen, area, height, roundIn(BYTE_UNITS, suffix));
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

/** @type {{title: string, height: number, itemsOf: (process: Process) => unknown[], draw: DrawPanel}[]} */
const PANELS = [
  { title: "Pause length", height: 170, itemsOf: (one) => one.marks, draw: drawStops },
  { title: "Concurrent cycles", height: 8, itemsOf: (one) => one.cycles, draw: drawCycles },
  {
    title: "Heap in use",
    height: 92,
    itemsOf: (one) => one.heap,
    draw: curves((one) => one.heap, "heap", ""),
  },
  {
    title: "Allocation rate",
    height: 64,
    itemsOf: (one) => one.rates,
    draw: curves((one) => one.rates, "rate", "/s"),
  },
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
