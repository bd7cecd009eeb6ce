// A plot that a view can draw like any other element: all that it shows is in one attribute.
import { h } from "./dom.js";
import { clock, significant } from "./format.js";
import uPlot from "./uPlot.esm.js";

/**
 * @typedef {object} Series
 * @property {"area" | "limit" | "curve" | "stopped" | "dots" | "rings" | "crosses"} kind A stopped curve is faint, and ends in a ring.
 * @property {number[]} x In ascending order.
 * @property {(number | null)[]} y A line has a gap at each null.
 * @property {number} [hue]
 * @property {[number, string][]} [jobs] An id and a label for each point, or one for all. The pointer shows the nearest.
 *
 * @typedef {object} Plot
 * @property {Series[]} series
 * @property {boolean} [isOverTime] The vertical axis then begins at 0.
 * @property {boolean} [isLogarithmic] That is of the vertical axis.
 * @property {[string, number][]} [ticks] Labels for the other axis, with their positions.
 * @property {string} [unit]
 * @property {number} [top] The least that the vertical axis reaches.
 * @property {number} height
 */

// A canvas cannot follow the theme, so these suit both.
const colours = { data: "#3d85e6", area: "#3d85e626", limit: "#c98a12", bad: "#e0474f", label: "#7c889a", grid: "#7c889a30" };
const letterWidth = 7;
const longestTick = 16;

/** @param {(number | null)[][]} lists @returns {[number, number]} */
function extentOf(lists) {
  const values = lists.flat().filter((value) => value !== null);
  return [values.reduce((a, b) => Math.min(a, b), Infinity), values.reduce((a, b) => Math.max(a, b), -Infinity)];
}

/** @param {[number, number]} extent @returns {[number, number]} */
function padded([least, most]) {
  const margin = (most - least || Math.abs(most) || 1) / 12;
  return [least - margin, most + margin];
}

/** @param {Plot} data @returns {uPlot.Scales} */
function scalesOf({ series, isOverTime, isLogarithmic, ticks, top = 0 }) {
  const across = extentOf(series.map(({ x }) => x));
  const [least, most] = extentOf(series.map(({ y }) => y));
  const x = { time: Boolean(isOverTime), range: ticks || across[0] === across[1] ? padded(across) : across };
  if (isOverTime) return { x, y: { range: [0, 1.1 * Math.max(most, top) || 1] } };
  return { x, y: isLogarithmic ? { distr: 3, range: [least / 1.3, most * 1.3] } : { range: padded([least, most]) } };
}

/** Those that have room beside each other. @param {uPlot} chart @param {[string, number][]} ticks */
function legibleTicks(chart, ticks) {
  let end = -Infinity;
  return ticks.filter(([label, position]) => {
    const [middle, half] = [chart.valToPos(position, "x"), (letterWidth * (Math.min(label.length, longestTick) + 1)) / 2];
    const fits = middle - half >= end;
    if (fits) end = middle + half;
    return fits;
  });
}

/** @param {Plot} data @returns {uPlot.Axis[]} */
function axesOf({ isOverTime, ticks, unit = "" }) {
  const style = { stroke: colours.label, grid: { stroke: colours.grid, width: 1 }, ticks: { show: false } };
  const shortened = (/** @type {string} */ label) => (label.length > longestTick ? `${label.slice(0, longestTick - 1)}…` : label);
  /** @type {uPlot.Axis} */
  const overTime = { space: 110, values: (_, times) => times.map((time) => clock(time, times[times.length - 1] - times[0])) };
  /** @type {uPlot.Axis | undefined} */
  const labelled = ticks && {
    splits: (chart) => legibleTicks(chart, ticks).map(([, position]) => position),
    values: (chart) => legibleTicks(chart, ticks).map(([label]) => shortened(label)),
  };
  return [
    { ...style, ...(isOverTime ? overTime : labelled), size: 24 },
    {
      ...style,
      values: (_, values) => values.map((value) => (value === null ? "" : significant(value) + unit)),
      size: (_, labels) => 16 + letterWidth * Math.max(4, ...(labels ?? []).map((label) => label.length)),
    },
  ];
}

/**
 * A point without a value is at the top.
 * @param {uPlot} chart
 * @param {Series} series
 * @param {number} i
 * @param {boolean} onCanvas
 * @returns {[number, number]}
 */
function placeOf(chart, { x, y }, i, onCanvas) {
  const top = onCanvas ? chart.bbox.top + 5 * uPlot.pxRatio : 5;
  return [chart.valToPos(x[i], "x", onCanvas), y[i] === null ? top : chart.valToPos(y[i], "y", onCanvas)];
}

/** @param {Series["kind"]} kind */
function isOfPoints(kind) {
  return ["dots", "rings", "crosses"].includes(kind);
}

/** @param {CanvasRenderingContext2D} context @param {[number, number]} place @param {Series["kind"]} kind */
function mark(context, [x, y], kind) {
  const radius = (isOfPoints(kind) ? 4 : 2.5) * uPlot.pxRatio;
  context.beginPath();
  for (const side of kind === "crosses" ? [-radius, radius] : []) {
    context.moveTo(x - radius, y - side);
    context.lineTo(x + radius, y + side);
  }
  if (kind !== "crosses") context.arc(x, y, radius, 0, 2 * Math.PI);
  context.stroke();
  if (kind === "dots" || kind === "curve") context.fill();
}

/** The library would want all series to share their x, so it draws only the axes. @param {uPlot} chart @param {Series} series */
function drawSeries(chart, series) {
  const { ctx: context } = chart;
  const { kind, y, hue } = series;
  const places = y.map((_, i) => placeOf(chart, series, i, true));
  const own = {
    limit: colours.limit,
    crosses: colours.bad,
    rings: colours.bad,
    stopped: `${colours.label}90`,
    area: "",
    curve: "",
    dots: "",
  }[kind];
  context.save();
  context.strokeStyle = context.fillStyle = own || (hue === undefined ? colours.data : `hsl(${hue} 62% 50%)`);
  context.lineWidth = (kind === "stopped" ? 1 : 1.5) * uPlot.pxRatio;
  context.setLineDash(kind === "limit" ? [5, 4] : []);
  if (isOfPoints(kind)) {
    for (const place of places) mark(context, place, kind);
  } else {
    const [line, area, floor] = [new Path2D(), new Path2D(), chart.bbox.top + chart.bbox.height];
    places.forEach(([across, up], i) => {
      if (y[i] === null) return;
      const isFirst = i === 0 || y[i - 1] === null;
      line[isFirst ? "moveTo" : "lineTo"](across, up);
      if (kind === "area" && !isFirst) area.rect(places[i - 1][0], up, across - places[i - 1][0], floor - up);
    });
    context.stroke(line);
    if (series.jobs) mark(context, places[places.length - 1], y.at(-1) === null ? "crosses" : kind);
    context.fillStyle = colours.area;
    context.fill(area);
  }
  context.restore();
}

/** Puts a link to its job on the point that is nearest to the pointer. @param {uPlot} chart @param {Series[]} all */
function labelPoints(chart, all) {
  const points = all.flatMap((series) => (series.jobs ? series.x.map((_, i) => ({ series, i })) : []));
  const tip = h("a.tip", { hidden: true });
  chart.over.append(tip);
  chart.over.onpointermove = chart.over.onpointerdown = ({ target, offsetX, offsetY }) => {
    if (target !== chart.over || points.length === 0) return;
    const distances = points.map(({ series, i }) => {
      const [x, y] = placeOf(chart, series, i, false);
      return Math.hypot(x - offsetX, y - offsetY);
    });
    const { series, i } = points[distances.reduce((best, distance, j) => (distance < distances[best] ? j : best), 0)];
    const [id, label] = series.jobs?.[i] ?? series.jobs?.[0] ?? [];
    const [x, y] = placeOf(chart, series, i, false);
    const value = series.y[i];
    Object.assign(tip, {
      hidden: false,
      href: `#/jobs/${id}`,
      className: x > chart.over.clientWidth / 2 ? "tip leftward" : "tip",
    });
    tip.replaceChildren(h("span", {}, `job ${id} ${label}: ${value === null ? "no finite number" : significant(value)}`));
    tip.style.cssText = `left: ${x}px; top: ${y}px`;
  };
  chart.over.onpointerleave = ({ pointerType }) => (tip.hidden = pointerType === "mouse");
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
    const hooks = { draw: [(/** @type {uPlot} */ chart) => data.series.forEach((series) => drawSeries(chart, series))] };
    const size = { width: this.clientWidth, height: data.height };
    const unseen = {
      series: [{}, { paths: () => null, points: { show: false } }],
      legend: { show: false },
      cursor: { show: false },
    };
    this.#chart?.destroy();
    this.#chart = new uPlot(
      { ...size, ...unseen, scales: scalesOf(data), axes: axesOf(data), ms: 1, hooks },
      [extentOf(data.series.map(({ x }) => x)), [1, 1]],
      this,
    );
    labelPoints(this.#chart, data.series);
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
