// The three small charts of the pauses.

/**
 * A place that the pointer and the keys can stop at.
 * @typedef {{x: number, y: number, words: string[]}} Spot
 */

/** @type {(id: string, draw: (pen: Pen, area: Area) => Spot[]) => void} */
function smallChart(id, draw) {
  const figure = child(document, `#${id}`, HTMLElement);
  const canvas = child(figure, "canvas", HTMLCanvasElement);
  /** @type {Spot[]} */
  let spots = [];
  let chosen = -1;
  const redraw = keepDrawn(canvas, (pen, width, height) => {
    spots = draw(pen, { left: 50, right: width - 8, top: 10, bottom: height - 24 });
    const {
      x,
      y,
      words: [lead, ...rest],
    } = spots[chosen] ?? { x: 0, y: 0, words: [""] };
    if (lead) drawDot(pen, x, y, 4, colour("ink"));
    readOut(figure, lead, ...rest);
  });
  const choose = (/** @type {number} */ index) => {
    chosen = index;
    redraw();
  };
  canvas.onpointermove = ({ offsetX }) => {
    const distances = spots.map(({ x }) => Math.abs(x - offsetX));
    choose(distances.indexOf(Math.min(...distances)));
  };
  canvas.onpointerleave = canvas.onblur = () => choose(-1);
  onKeys(canvas, {
    ArrowLeft: () => choose(Math.max(0, chosen - 1)),
    ArrowRight: () => choose(Math.min(spots.length - 1, chosen + 1)),
  });
}

/** @type {(pen: Pen, area: Area) => Spot[]} */
function drawDistribution(pen, area) {
  const totals = data.bins.map(([, , counts]) => counts.reduce((sum, one) => sum + one));
  const across = logScale(data.bins[0][0], data.bins[data.bins.length - 1][1], area.left, area.right);
  const height = heightScale(Math.max(...totals), area);
  drawLeftAxis(pen, area, height, String);
  drawBottomAxis(pen, area, across, roundIn(TIME_UNITS));
  return data.bins.map(([from, to, counts], bin) => {
    const [left, right] = [across.at(from), across.at(to)];
    let y = area.bottom;
    counts.forEach((many, series) => {
      // The rare long pause is the one that matters, so it must not vanish.
      const tall = many === 0 ? 0 : Math.max(2, area.bottom - height.at(many));
      pen.fillStyle = seriesColour(series);
      pen.fillRect(left + 0.5, (y -= tall), right - left - 1, tall);
    });
    return {
      x: (left + right) / 2,
      y,
      words: [count(totals[bin], "pause"), `of ${duration(from)} to ${duration(to)}`],
    };
  });
}

/** @type {(pen: Pen, area: Area, spots: Spot[]) => Spot[]} */
function drawThrough(pen, area, spots) {
  drawCurve(pen, area.bottom, colour("accent"), (point) => spots.forEach(({ x, y }) => point(x, y)));
  if (spots.length < 16) spots.forEach(({ x, y }) => drawDot(pen, x, y, 2.5, colour("accent")));
  return spots;
}

/**
 * Each further nine takes the same room.
 * @type {(pen: Pen, area: Area) => Spot[]}
 */
function drawPercentiles(pen, area) {
  const shares = data.percentiles.map(([share]) => share);
  const nines = (/** @type {number} */ share) => -Math.log10(1 - share);
  const end = 1.2 * nines(shares[shares.length - 2] ?? 0) + 0.1;
  const { at } = linearScale(0, end, area.left, area.right, 1);
  const ticks = shares.filter((share) => share === 0.5 || share === 1 || /^0\.9+$/.test(String(share)));
  const across = { at: (/** @type {number} */ share) => at(Math.min(end, nines(share))), ticks };
  const name = (/** @type {number} */ share) =>
    share === 1 ? "max" : `p${Number((100 * share).toFixed(3))}`;
  const [least, most] = [data.percentiles[0][1], data.percentiles[shares.length - 1][1]];
  const height = most > 50 * least ? logScale(least, most, area.bottom, area.top) : heightScale(most, area);
  drawLeftAxis(pen, area, height, roundIn(TIME_UNITS));
  drawBottomAxis(pen, area, across, name);
  const spots = data.percentiles.map(([share, ns]) => ({
    x: across.at(share),
    y: height.at(ns),
    words: [duration(ns), name(share)],
  }));
  return drawThrough(pen, area, spots);
}

/** @type {(pen: Pen, area: Area) => Spot[]} */
function drawUtilisation(pen, area) {
  // Every window that fits into the longest pause has none.
  const points = data.utilisation.slice(
    Math.max(0, data.utilisation.findIndex(([, share]) => share > 0) - 5),
  );
  if (points.length === 0) return [];
  const across = logScale(points[0][0], points[points.length - 1][0], area.left, area.right);
  const height = linearScale(0, 1, area.bottom, area.top, 0.25);
  drawLeftAxis(pen, area, height, percent);
  drawBottomAxis(pen, area, across, roundIn(TIME_UNITS));
  const spots = points.map(([ns, share]) => ({
    x: across.at(ns),
    y: height.at(share),
    words: [percent(share), `of the worst ${duration(ns)}`],
  }));
  return drawThrough(pen, area, spots);
}
