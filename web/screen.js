// What a terminal makes of a program's output, as lines of elements. xterm.js does the emulation.
/** @import {IBufferCell, IBufferLine} from "./xterm-headless.js" */
import { h } from "./dom.js";
import { Terminal } from "./xterm-headless.js";

// The page wraps long lines itself, so the terminal is wider than nearly any.
const columns = 1000;
// A program can move the cursor back up by this many lines.
const rows = 50;
const roomAbove = 4;
// A byte scrolls by one line at most, so a slice fits the scrollback.
const sliceSize = 4096;

/** One of the 256 colours. The first 16 are in the style sheet. @param {number} index */
function paletteColour(index) {
  if (index < 16) return `var(--ansi-${index})`;
  const level = (/** @type {number} */ place) => [0, 95, 135, 175, 215, 255][Math.floor((index - 16) / place) % 6];
  return `rgb(${(index < 232 ? [36, 6, 1].map(level) : Array(3).fill(10 * (index - 232) + 8)).join(" ")})`;
}

/** @param {number} colour @param {boolean} isRgb */
function cssColour(colour, isRgb) {
  return isRgb ? `#${colour.toString(16).padStart(6, "0")}` : paletteColour(colour);
}

/** @param {IBufferCell} cell */
function styleOf(cell) {
  if (cell.isAttributeDefault()) return "";
  const ink = cell.isFgDefault() ? "var(--ink)" : cssColour(cell.getFgColor(), cell.isFgRGB());
  const paper = cell.isBgDefault() ? "var(--paper)" : cssColour(cell.getBgColor(), cell.isBgRGB());
  const declarations = [
    cell.isInverse() ? `color: ${paper}; background: ${ink}` : `color: ${ink}; background: ${paper}`,
    cell.isBold() && "font-weight: bold",
    cell.isDim() && "opacity: 0.7",
    cell.isItalic() && "font-style: italic",
    cell.isUnderline() && "text-decoration: underline",
  ];
  return declarations.filter(Boolean).join("; ");
}

export class Screen {
  #terminal = new Terminal({
    cols: columns,
    rows,
    scrollback: sliceSize,
    convertEol: true,
    allowProposedApi: true,
    logLevel: "off",
  });
  #cell = this.#terminal.buffer.normal.getNullCell();

  constructor() {
    // These codes repeat a step as often as they say, so a count in the billions would freeze the page.
    for (const [finals, most] of Object.entries({ STLM: rows, IZb: columns })) {
      for (const final of finals) this.#terminal.parser.registerCsiHandler({ final }, ([count]) => Number(count) > most);
    }
  }

  /** Output that begins in mid-stream may go up to lines that were left out. At the top of the screen it could not. */
  leaveRoomAbove() {
    this.#terminal.write("\n".repeat(roomAbove));
  }

  /** Returns the lines that have scrolled off the top, and so can no longer change. @param {Uint8Array} bytes */
  async write(bytes) {
    /** @type {HTMLElement[]} */
    const lines = [];
    for (let start = 0; start < bytes.length; start += sliceSize) {
      this.#terminal.write(bytes.subarray(start, start + sliceSize), () => lines.push(...this.#takeScrollback()));
    }
    await new Promise((resolve) => this.#terminal.write("", () => resolve(null)));
    return lines;
  }

  /** Those that are on the screen, up to the last that is not blank. */
  lines() {
    const { active } = this.#terminal.buffer;
    const lines = Array.from({ length: rows }, (_, y) => this.#elementOf(active.getLine(active.baseY + y)));
    return lines.slice(0, lines.findLastIndex((line) => line.textContent !== "\n") + 1);
  }

  #takeScrollback() {
    const { normal } = this.#terminal.buffer;
    const lines = Array.from({ length: normal.baseY }, (_, y) => this.#elementOf(normal.getLine(y)));
    // This empties it. An escape code could land inside one that the program has begun.
    this.#terminal.options.scrollback = 0;
    this.#terminal.options.scrollback = sliceSize;
    return lines;
  }

  /** @param {IBufferLine | undefined} line */
  #elementOf(line) {
    /** @type {{style: string, text: string}[]} */
    const runs = [];
    let left = line?.translateToString(true).trimEnd().length ?? 0;
    for (let x = 0; left > 0 && line?.getCell(x, this.#cell); x += this.#cell.getWidth() || 1) {
      const [style, text] = [styleOf(this.#cell), this.#cell.getChars() || " "];
      if (runs.at(-1)?.style === style) runs[runs.length - 1].text += text;
      else runs.push({ style, text });
      left -= text.length;
    }
    return h(
      "div",
      {},
      runs.map(({ style, text }) => (style ? h("span", { style }, text) : text)),
      "\n",
    );
  }
}
