// Zoom and search for the SVG flame graph.
{
  /** @typedef {{element: SVGElement, name: string, start: number, total: number}} Box */

  const NARROWEST_LABEL = 36;
  const searchLink = /** @type {Element} */ (document.getElementById("search"));
  const elements = /** @type {NodeListOf<SVGElement>} */ (document.querySelectorAll("#boxes > svg"));
  /** @type {Box[]} */
  const boxes = [...elements].map((element) => ({
    element,
    name: element.lastElementChild?.textContent ?? "",
    start: Number(element.dataset.start),
    total: Number(element.dataset.total),
  }));

  const pen = /** @type {CanvasRenderingContext2D} */ (
    /** @type {HTMLCanvasElement} */ (
      document.createElementNS("http://www.w3.org/1999/xhtml", "canvas")
    ).getContext("2d")
  );
  pen.font = "12px sans-serif";

  /** @param {Box} root */
  const zoom = (root) => {
    const [pixels, whole] = [0.97 * innerWidth, root.total || 1];
    for (const { element, name, start, total } of boxes) {
      const left = Math.max(0, (start - root.start) / whole);
      const width = Math.min(1, (start + total - root.start) / whole) - left;
      element.classList.toggle("outside", width <= 0);
      const label = /** @type {Element} */ (element.lastElementChild);
      label.textContent = width * pixels < NARROWEST_LABEL ? "" : fitted(pen, name, width * pixels - 8);
      element.setAttribute("x", `${100 * left}%`);
      element.setAttribute("width", `${100 * Math.max(0, width)}%`);
    }
  };

  /** @param {string} text */
  const search = (text) => {
    let [matched, end] = [0, 0];
    for (const { element, name, start, total } of boxes.slice(1)) {
      const isMatch = element.classList.toggle(
        "match",
        text !== "" && name.toLowerCase().includes(text.toLowerCase()),
      );
      if (isMatch && start >= end) [matched, end] = [matched + total, start + total];
    }
    const share = ((100 * matched) / (boxes[0].total || 1)).toFixed(1);
    searchLink.textContent = text ? `${text}: ${share}% (Esc resets)` : "Click a box to zoom. Search (/)";
  };

  const ask = () => search(prompt("Functions whose name holds:") ?? "");
  const reset = () => {
    zoom(boxes[0]);
    search("");
  };

  boxes.forEach((box) => box.element.addEventListener("click", () => zoom(box)));
  searchLink.addEventListener("click", ask);
  addEventListener("keydown", (event) => {
    const action = { "/": ask, Enter: ask, Escape: reset }[event.key];
    if (!action || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    action();
  });
  reset();
}
