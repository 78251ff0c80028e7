// Shared by the HTML report and the SVG flame graph.

/**
 * A function's name for a narrow box. It loses its parameters and its qualifiers before it loses its end.
 * @type {(pen: CanvasRenderingContext2D, name: string, room: number) => string}
 */
function fitted(pen, name, room) {
  const fits = (/** @type {string} */ text) => text.length < room / 3 && pen.measureText(text).width <= room;
  if (fits(name)) return name;
  const bare = name.slice(0, 500).replace(/(?<=\w)[(<].*/, "");
  // In brackets is a file or a remark, whose dots part nothing.
  const parts = bare.startsWith("[") ? [bare] : bare.split(/(?<=[./#]|::)/);
  while (parts.length > 1 && !fits(parts.join(""))) parts.shift();
  let last = parts.join("");
  if (fits(last)) return last;
  last = last.slice(0, room / 4);
  while (last && !fits(`${last}…`)) last = last.slice(0, -1);
  return `${last}…`;
}
