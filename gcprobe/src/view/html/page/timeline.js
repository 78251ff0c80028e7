// The time line's zoom, choice of pause, legend and keys.

const NARROWEST_VIEW_NS = 10_000;

class Timeline {
  from = 0;
  to = data.end;
  processes = data.processes;
  /** @type {Set<number>} */
  hiddenSeries = new Set();
  /**
   * All that the legend and the choice of process let through.
   * @type {Stop[]}
   */
  stops = [];
  /** @type {Stop[]} */
  visible = [];
  /** @type {Stop | undefined} */
  chosen;
  /** @type {Scale[]} */
  scales = [];

  /** @param {HTMLElement} section */
  constructor(section) {
    this.section = section;
    this.canvas = child(section, "canvas", HTMLCanvasElement);
    this.canvas.style.height = `${TIMELINE_HEIGHT}px`;
    const overlay = (/** @type {string} */ className) =>
      child(section, ".plot", HTMLElement).appendChild(
        Object.assign(withText("i", ""), { className, hidden: true }),
      );
    this.ring = overlay("ring");
    this.rule = overlay("rule");
    this.band = overlay("band");
    const lengthAt = (/** @type {number} */ share) => data.percentiles.find(([at]) => at >= share)?.[1] ?? 1;
    this.isLogarithmic = lengthAt(1) > 30 * lengthAt(0.5);
    this.redraw = keepDrawn(this.canvas, (pen, width) => this.draw(pen, width));
    this.gather();
    this.addControls();
    this.addPointer();
    this.addKeys();
  }

  gather() {
    this.stops = [];
    for (const process of this.processes) {
      for (const mark of process.marks) {
        const stop = { start: mark[0], length: mark[1], series: mark[2], mark, process };
        if (!this.hiddenSeries.has(stop.series)) this.stops.push(stop);
      }
    }
    this.stops.sort((one, other) => one.start - other.start);
    this.chosen = undefined;
  }

  /** @type {(pen: Pen, width: number) => void} */
  draw(pen, width) {
    const { from, to, processes, isLogarithmic } = this;
    this.visible = this.stops.filter(({ start, length }) => start <= to && start + length >= from);
    this.scales = drawTimeline(pen, width, { from, to, processes, isLogarithmic, stops: this.visible });
    child(this.section, ".reset", HTMLButtonElement).disabled = to - from >= data.end;
    press(child(this.section, ".logarithmic", HTMLElement), isLogarithmic);
    this.point(this.chosen);
  }

  /** @type {(from: number, length: number) => void} */
  show(from, length) {
    const shown = Math.min(data.end, Math.max(NARROWEST_VIEW_NS, length));
    this.from = clamp(from - (shown - length) / 2, 0, data.end - shown);
    this.to = this.from + shown;
    this.redraw();
  }

  /** @type {(factor: number, around?: number) => void} */
  zoom(factor, around = this.isInView(this.chosen) ? this.chosen?.start : undefined) {
    const fixed = around ?? (this.from + this.to) / 2;
    this.show(fixed - (fixed - this.from) * factor, (this.to - this.from) * factor);
  }

  /** @param {Stop | undefined} stop */
  isInView(stop) {
    return stop !== undefined && stop.start <= this.to && stop.start + stop.length >= this.from;
  }

  /** @param {Stop | undefined} stop */
  choose(stop) {
    this.chosen = stop;
    const length = this.to - this.from;
    if (stop && !this.isInView(stop)) this.show(stop.start - length / 2, length);
    else this.point(stop);
  }

  /**
   * Marks a pause and tells of it, or else of the view.
   * @param {Stop | undefined} stop
   */
  point(stop) {
    this.ring.hidden = this.rule.hidden = !this.isInView(stop);
    if (!stop || this.ring.hidden) {
      const [from, to] = [this.from, this.to].map((ns) => moment(ns, (this.to - this.from) / 100));
      const pauses = this.visible.reduce((sum, { series }) => sum + Number(series < PAUSE_SERIES), 0);
      return readOut(this.section, count(pauses, "pause"), `from ${from} to ${to}`);
    }
    const [{ start, length, mark, process }, [time, height]] = [stop, this.scales];
    const x = time.at(clamp(start + length / 2, this.from, this.to));
    this.ring.style.translate = `${x}px ${height.at(length)}px`;
    this.rule.style.translate = `${x}px`;
    const heap = process.heap[partitionPoint(process.heap, ([at]) => at < start)];
    readOut(
      this.section,
      duration(length),
      data.texts[mark[3]],
      `at ${moment(start, Math.min(1e6, (this.to - this.from) / 100))}`,
      data.processes.length > 1 ? `pid ${process.pid}` : "",
      heap?.[0] === start ? `heap ${bytes(heap[2])} → ${bytes(heap[3])}` : "",
      mark[4] === null ? "" : `set off by ${data.texts[mark[4]]}`,
    );
  }

  /** @param {number} x */
  timeAt(x) {
    const width = this.canvas.clientWidth - TIME_MARGINS.left - TIME_MARGINS.right;
    return this.from + (this.to - this.from) * clamp((x - TIME_MARGINS.left) / width, 0, 1);
  }

  /** @param {MouseEvent} event */
  nearest({ offsetX: x, offsetY: y }) {
    const [time, height] = this.scales;
    let [best, found] = [Infinity, this.chosen];
    for (const stop of this.visible) {
      const across = Math.max(0, time.at(stop.start) - x, x - time.at(stop.start + stop.length));
      const distance = across < 24 ? across + Math.abs(height.at(stop.length) - y) / 3 : Infinity;
      if (distance < best) [best, found] = [distance, stop];
    }
    return found;
  }

  /** @type {(start: number, length: number) => void} */
  locate(start, length) {
    this.chosen = this.stops.find((stop) => stop.start === start && stop.length === length);
    this.show(start - 10 * length, 21 * length);
    this.section.scrollIntoView();
    this.canvas.focus({ preventScroll: true });
  }

  addControls() {
    data.series.forEach(([name, colour], series) => {
      if (!data.processes.some(({ marks }) => marks.some((mark) => mark[2] === series))) return;
      const button = child(this.section, ".legend", HTMLElement).appendChild(withText("button", name));
      button.style.setProperty("--series", `var(--series-${colour})`);
      press(button, true);
      button.onclick = () => {
        if (!this.hiddenSeries.delete(series)) this.hiddenSeries.add(series);
        press(button, !this.hiddenSeries.has(series));
        this.gather();
        this.redraw();
      };
    });
    const choice = this.section.querySelector("select");
    choice?.addEventListener("change", () => {
      this.processes = choice.value === "" ? data.processes : [data.processes[Number(choice.value)]];
      this.gather();
      this.redraw();
    });
    child(this.section, ".reset", HTMLElement).onclick = () => this.show(0, data.end);
    child(this.section, ".logarithmic", HTMLElement).onclick = () => {
      this.isLogarithmic = !this.isLogarithmic;
      this.redraw();
    };
  }

  addPointer() {
    const { canvas, band } = this;
    /** @type {number | undefined} */
    let anchor;
    canvas.onpointerdown = (event) => {
      if (event.button !== 0) return;
      anchor = event.offsetX;
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      if (anchor === undefined) return this.point(this.nearest(event));
      const x = clamp(event.offsetX, 0, canvas.clientWidth);
      band.hidden = Math.abs(x - anchor) < 4;
      Object.assign(band.style, {
        translate: `${Math.min(x, anchor)}px`,
        width: `${Math.abs(x - anchor)}px`,
      });
    };
    canvas.onpointerup = (event) => {
      if (anchor === undefined) return;
      const [from, to] = [anchor, event.offsetX].map((x) => this.timeAt(x)).sort((one, other) => one - other);
      if (band.hidden) this.choose(this.nearest(event));
      else this.show(from, to - from);
    };
    canvas.onlostpointercapture = () => ([anchor, band.hidden] = [undefined, true]);
    canvas.onpointerleave = () => this.point(this.chosen);
    canvas.ondblclick = () => this.show(0, data.end);
    // A plain turn of the wheel is left to scroll the page. A pinch comes with `ctrlKey`.
    canvas.onwheel = (event) => {
      if (!event.ctrlKey) return;
      event.preventDefault();
      this.zoom(Math.exp(clamp(event.deltaY, -50, 50) / 100), this.timeAt(event.offsetX));
    };
  }

  addKeys() {
    const step = (/** @type {number} */ by) => () => {
      const { chosen, stops, visible } = this;
      if (!chosen || !this.isInView(chosen)) return this.choose(visible[by > 0 ? 0 : visible.length - 1]);
      this.choose(stops[stops.indexOf(chosen) + by] ?? chosen);
    };
    const move = (/** @type {number} */ by) => () =>
      this.show(this.from + by * (this.to - this.from), this.to - this.from);
    onKeys(this.canvas, {
      ArrowLeft: step(-1),
      ArrowRight: step(1),
      ArrowUp: () =>
        this.choose(
          this.visible.reduce((most, one) => (one.length > most.length ? one : most), this.visible[0]),
        ),
      "Shift+ArrowLeft": move(-0.25),
      "Shift+ArrowRight": move(0.25),
      Home: () => this.choose(this.stops[0]),
      End: () => this.choose(this.stops[this.stops.length - 1]),
      "+": () => this.zoom(0.5),
      "=": () => this.zoom(0.5),
      "-": () => this.zoom(2),
      Escape: () => {
        this.chosen = undefined;
        this.show(0, data.end);
      },
    });
  }
}
