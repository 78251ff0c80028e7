// The flame graphs. Callees hang below their caller, and only the rows in sight are drawn.

const FLAME_ROW = 20;
const FIRST_NATIVE_SHADE = 4;
const THINNEST_BOX = 0.3;

class Flames {
  flame = data.flames[0];
  /** Indices into its boxes, of which each comes before its callees. */
  root = 0;
  chosen = 0;
  /**
   * For each text, whether the search finds it.
   * @type {boolean[] | undefined}
   */
  found;
  /** @type {{index: number, x: number, width: number, depth: number}[]} */
  placed = [];

  /** @param {HTMLElement} section */
  constructor(section) {
    this.section = section;
    this.canvas = child(section, "canvas", HTMLCanvasElement);
    this.scroller = child(section, ".scroller", HTMLElement);
    this.input = child(section, "input", HTMLInputElement);
    this.tabs = [...section.querySelectorAll(".tabs button")];
    this.redraw = keepDrawn(this.canvas, (pen, width, height) => this.draw(pen, width, height));
    this.tabs.forEach((tab, index) => tab.addEventListener("click", () => this.open(index)));
    this.scroller.onscroll = this.canvas.onfocus = this.canvas.onblur = this.redraw;
    this.input.oninput = () => this.search();
    child(section, ".reset", HTMLElement).onclick = () => this.zoom(0);
    this.addPointer();
    this.addKeys();
    this.open(data.flames.findIndex(({ boxes }) => boxes.length > 1));
  }

  /** @param {number} index */
  open(index) {
    this.flame = data.flames[index];
    this.tabs.forEach((tab, at) => press(tab, at === index));
    child(this.section, ".caption", HTMLElement).textContent = this.tabs[index].getAttribute("data-caption");
    child(this.section, ".key-colours", HTMLElement).hidden = !this.flame.boxes.some(
      (box, at) => at > 0 && box[5] < FIRST_NATIVE_SHADE,
    );
    this.zoom(0);
    this.search();
  }

  /** @param {number} width */
  place(width) {
    const { boxes } = this.flame;
    const [, , from, whole] = boxes[this.root];
    const scale = width / (whole || 1);
    this.placed = [];
    boxes.forEach((box, index) => {
      const x = Math.max(0, (box[2] - from) * scale);
      const right = index === 0 ? width : Math.min(width, (box[2] + box[3] - from) * scale);
      if (right - x >= THINNEST_BOX) this.placed.push({ index, x, width: right - x, depth: box[1] });
    });
  }

  /** @param {number} index */
  zoom(index) {
    this.root = index;
    this.place(this.canvas.clientWidth);
    const rows = 1 + this.placed.reduce((deepest, { depth }) => Math.max(deepest, depth), 3);
    this.scroller.style.setProperty("--tall", `${rows * FLAME_ROW}px`);
    this.scroller.scrollTop = (this.flame.boxes[index][1] - 6) * FLAME_ROW;
    child(this.section, ".reset", HTMLButtonElement).disabled = index === 0;
    this.choose(index);
  }

  /** @param {number} index */
  choose(index) {
    this.chosen = index;
    const { scroller } = this;
    const y = this.flame.boxes[index][1] * FLAME_ROW;
    scroller.scrollTop = clamp(scroller.scrollTop, y + FLAME_ROW - scroller.clientHeight, y);
    this.redraw();
    this.tell(index);
  }

  /** @param {number} index */
  tell(index) {
    const { boxes, unit } = this.flame;
    const [name, , , total, own] = boxes[index];
    const figure = (/** @type {number} */ part) =>
      `${amount(part, unit)}, ${percent(part / (boxes[0][3] || 1))}`;
    readOut(this.section, data.texts[name], figure(total), own > 0 ? `itself ${figure(own)}` : "");
  }

  /** The outermost boxes that the search finds. */
  matches() {
    /** @type {number[]} */
    const matches = [];
    let end = 0;
    this.flame.boxes.forEach((box, index) => {
      if (index === 0 || !this.found?.[box[0]] || box[2] < end) return;
      matches.push(index);
      end = box[2] + box[3];
    });
    return matches;
  }

  search() {
    const [sought, { boxes, unit }] = [this.input.value.trim().toLowerCase(), this.flame];
    this.found = sought ? data.texts.map((text) => text.toLowerCase().includes(sought)) : undefined;
    const sum = this.matches().reduce((sum, index) => sum + boxes[index][3], 0);
    const outcome = sum > 0 ? `${percent(sum / boxes[0][3])} match: ${amount(sum, unit)}` : "No match";
    child(this.section, "output", HTMLElement).textContent = sought && outcome;
    this.redraw();
  }

  /** @type {(pen: Pen, width: number, height: number) => void} */
  draw(pen, fullWidth, height) {
    const { boxes } = this.flame;
    const top = this.scroller.scrollTop;
    this.place(fullWidth);
    pen.font = `12px ${FONT}`;
    for (const { index, x, width, depth } of this.placed) {
      const y = depth * FLAME_ROW - top;
      if (y < -FLAME_ROW || y > height) continue;
      const [name, , , , , shade] = boxes[index];
      const isFound = index > 0 && this.found?.[name];
      const isFaint = !isFound && (this.found !== undefined || depth < boxes[this.root][1]);
      pen.fillStyle = colour(isFound ? "match" : index === 0 ? "rule" : `flame-${shade}`);
      pen.globalAlpha = isFaint ? 0.4 : 1;
      pen.fillRect(x, y, width > 3 ? width - 1 : width, FLAME_ROW - 1);
      pen.globalAlpha = 1;
      if (width > 36)
        write(pen, fitted(pen, data.texts[name], width - 10), x + 5, y + FLAME_ROW / 2, "left", "ink");
      if (index === this.chosen && (index > 0 || document.activeElement === this.canvas)) {
        Object.assign(pen, { strokeStyle: colour("ink"), lineWidth: 1.5 });
        pen.strokeRect(x + 0.75, y + 0.75, Math.max(1, width - 2.5), FLAME_ROW - 2.5);
      }
    }
  }

  addPointer() {
    const under = (/** @type {MouseEvent} */ { offsetX, offsetY }) => {
      const row = Math.floor((offsetY + this.scroller.scrollTop) / FLAME_ROW);
      return this.placed.find(({ x, width, depth }) => depth === row && offsetX >= x && offsetX < x + width)
        ?.index;
    };
    this.canvas.onpointermove = (event) => {
      const index = under(event);
      this.canvas.style.cursor = index === undefined ? "" : "pointer";
      this.tell(index ?? this.chosen);
    };
    this.canvas.onpointerleave = () => this.tell(this.chosen);
    this.canvas.onclick = (event) => {
      const index = under(event);
      if (index !== undefined) this.zoom(index);
    };
  }

  addKeys() {
    /**
     * Goes to one of the boxes that are so many rows further down.
     * @type {(rows: number, pick: (row: number[]) => number | undefined) => () => void}
     */
    const go = (rows, pick) => () => {
      const row = this.placed.filter(({ depth }) => depth === this.flame.boxes[this.chosen][1] + rows);
      this.choose(pick(row.map(({ index }) => index)) ?? this.chosen);
    };
    const before = (/** @type {number[]} */ row) => row.filter((index) => index < this.chosen).pop();
    const widestFirst = (/** @type {number[]} */ indices) =>
      indices.sort((one, other) => this.flame.boxes[other][3] - this.flame.boxes[one][3]);
    const isCallee = (/** @type {number} */ index) => {
      const [[, , start], [, , from, total]] = [this.flame.boxes[index], this.flame.boxes[this.chosen]];
      return start >= from && start < from + total;
    };
    onKeys(this.canvas, {
      ArrowUp: go(-1, before),
      ArrowDown: go(1, (row) => widestFirst(row.filter(isCallee))[0]),
      ArrowLeft: go(0, before),
      ArrowRight: go(0, (row) => row.find((index) => index > this.chosen)),
      Enter: () => this.zoom(this.chosen),
      Escape: () => this.zoom(0),
    });
    onKeys(this.input, {
      Enter: () => {
        const matches = widestFirst(this.matches());
        this.zoom(matches[(matches.indexOf(this.root) + 1) % matches.length] ?? this.root);
      },
    });
    addEventListener("keydown", (event) => {
      if (event.key !== "/" || event.target === this.input) return;
      event.preventDefault();
      this.section.scrollIntoView();
      this.input.focus();
    });
  }
}
