// A plot that a view can draw like any other element: all that it shows is in one attribute.
import { h } from "./dom.js";
import { clock, significant } from "./format.js";
import uPlot from "./uPlot.esm.js";

/**
 * With `ticks` it is a scatter plot. Without them it is a line over time, with a gap at each null.
 * @typedef {object} Plot
 * @property {number[]} x In ascending order.
 * @property {(number | null)[]} y
 * @property {(number | null)[]} [limit] A dashed line, such as a claim.
 * @property {[string, number][]} [ticks] Labels with their positions.
 * @property {string} [unit]
 * @property {number} [top] The least that the vertical axis reaches.
 * @property {number} height
 */

// A canvas cannot follow the theme, so these suit both.
const colours = { data: "#3d85e6", area: "#3d85e626", limit: "#c98a12", label: "#7c889a", grid: "#7c889a30" };

/** @param {number} least @param {number} most @returns {[number, number]} */
function padded(least, most) {
  const margin = (most - least || Math.abs(most) || 1) / 12;
  return [least - margin, most + margin];
}

/** @param {Plot} data @returns {Pick<uPlot.Options, "series" | "scales"> & {across: uPlot.Axis}} */
function styleOf({ x, ticks, top = 0 }) {
  if (ticks) {
    return {
      series: [{}, { paths: () => null, points: { show: true, size: 8, fill: colours.data, stroke: colours.data } }, {}],
      scales: { x: { time: false, range: padded(x[0], x[x.length - 1]) }, y: { range: (_, least, most) => padded(least, most) } },
      across: { splits: () => ticks.map(([, position]) => position), values: () => ticks.map(([label]) => label.slice(0, 16)) },
    };
  }
  const points = { show: false };
  return {
    series: [
      {},
      { stroke: colours.data, fill: colours.area, width: 1.5, points },
      { stroke: colours.limit, dash: [5, 4], points },
    ],
    scales: { y: { range: (_, _least, most) => [0, 1.1 * Math.max(most, top) || 1] } },
    across: { space: 110, values: (_, times) => times.map((time) => clock(time, x[x.length - 1] - x[0])) },
  };
}

class DataPlot extends HTMLElement {
  static observedAttributes = ["data-plot"];
  /** @type {uPlot?} */
  #chart = null;
  #sizes = new ResizeObserver(() => this.#chart?.width !== this.clientWidth && this.#draw());

  connectedCallback() {
    this.#draw();
    this.#sizes.observe(this);
  }

  disconnectedCallback() {
    this.#sizes.disconnect();
    this.#chart?.destroy();
    this.#chart = null;
  }

  attributeChangedCallback() {
    if (this.isConnected) this.#draw();
  }

  #draw() {
    /** @type {Plot} */
    const data = JSON.parse(this.dataset.plot ?? "");
    const { series, scales, across } = styleOf(data);
    const axis = { stroke: colours.label, grid: { stroke: colours.grid, width: 1 }, ticks: { show: false } };
    /** @type {uPlot.Axis[]} */
    const axes = [
      { ...axis, ...across, size: 24 },
      { ...axis, size: 56, values: (_, values) => values.map((value) => significant(value) + (data.unit ?? "")) },
    ];
    const size = { width: this.clientWidth, height: data.height };
    this.#chart?.destroy();
    this.#chart = new uPlot(
      { ...size, series, scales, axes, ms: 1, legend: { show: false }, cursor: { show: false } },
      [data.x, data.y, data.limit ?? []],
      this,
    );
  }
}

customElements.define("data-plot", DataPlot);

/** @param {string} description Says in words what the plot shows. @param {Plot} data */
export function plot(description, data) {
  const attributes = { "data-plot": JSON.stringify(data), "data-self-updating": true, role: "img", "aria-label": description };
  return h(
    "figure.plot",
    {},
    h("figcaption", {}, description),
    h("data-plot", { ...attributes, style: `height: ${data.height}px` }),
  );
}
