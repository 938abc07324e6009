// Cores, jobs and cost over time: three charts that share one cursor, by pointer or by arrow keys.

import { byId, h, show } from "roost/dom";
import { compact, day, elapsed, minute, money, second, whole } from "roost/format";

const HEIGHT = 168;
const MARGIN = { top: 10, right: 6, bottom: 22, left: 38 };
const TIME_STEPS = [15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200]
  .concat([1, 2, 4, 7, 14, 30, 60, 180, 360].map((days) => days * 86400));

// A series is [label, class, point => value].
const CHARTS = {
  cores: {
    title: "Cores", format: whole, stacked: true, least: 2,
    series: [
      ["busy", "busy", (point) => point.busy_cpus],
      ["not in use", "free", (point) => Math.max(0, point.cpus - point.busy_cpus)],
      ["booting", "booting", (point) => point.booting_cpus],
    ],
  },
  jobs: {
    title: "Jobs", format: whole, least: 2,
    series: [
      ["running", "running", (point) => point.running_jobs],
      ["waiting", "waiting", (point) => point.idle_jobs],
      ["held", "held", (point) => point.held_jobs],
    ],
  },
  cost: {
    title: "Cost", format: money, least: 0.02, limited: true,
    series: [["per hour", "cost", (point) => point.cost_per_hour]],
  },
};

let shown = null;
let cursor = null;

/** `history` is `{step, columns, rows}`; each row is the mean over the step that starts at its time. */
export function showCharts(history, { from, to, limit, now = null, simulated = false }) {
  const points = history.rows
    .map((row) => Object.fromEntries(history.columns.map((name, index) => [name, row[index]])))
    .filter((point) => point.time + history.step > from);
  shown = { points, step: history.step, from, to, limit, now, simulated };
  draw();
}

function draw() {
  const { points, step, now, simulated } = shown;
  const pointed = points.find((point) => point.time === cursor);
  const when = (time) => (simulated ? elapsed(time) : `${day(time)}, ${(step < 60 ? second : minute)(time)}`);
  show(byId("cursor"), pointed ? when(pointed.time) : simulated && `highest means over ${elapsed(step)}; point at a chart for others`);
  for (const [name, chart] of Object.entries(CHARTS)) {
    const figure = byId(`chart-${name}`);
    const reading = (get) => {
      if (pointed ?? now) return get(pointed ?? now);
      return simulated ? Math.max(0, ...points.map(get)) : null;
    };
    show(figure,
      h("figcaption", {},
        h("h3", {}, chart.title),
        h("ul.key", {}, chart.series.map(([label, kind, get]) =>
          h("li", {}, h(`i.${chart.stacked ? "swatch" : "stroke"}.${kind}`), h("b", {}, chart.format(reading(get))), ` ${label}`))),
      ),
      plot(chart, figure.clientWidth, pointed),
    );
  }
}

function plot(chart, width, pointed) {
  const { points, step, from, to } = shown;
  let floor = points.map(() => 0);
  const layers = chart.series.map(([, kind, get]) => {
    const layer = { kind, low: floor, high: points.map((point, index) => floor[index] + get(point)) };
    if (chart.stacked) floor = layer.high;
    return layer;
  });
  const peak = Math.max(0, ...layers.flatMap((layer) => layer.high));
  // A limit far above the curve would flatten it.
  const limit = chart.limited && shown.limit != null && shown.limit <= 4 * peak ? shown.limit : null;
  const levels = roundLevels(Math.max(peak, limit ?? 0, chart.least) || 1, chart.least / 2);
  const right = width - MARGIN.right;
  const bottom = HEIGHT - MARGIN.bottom;
  const x = (time) => +(MARGIN.left + (right - MARGIN.left) * Math.min(1, Math.max(0, (time - from) / (to - from)))).toFixed(1);
  const y = (value) => +(bottom - ((bottom - MARGIN.top) * value) / levels.at(-1)).toFixed(1);
  const across = (kind, value) => h(`line.${kind}`, { x1: MARGIN.left, x2: right, y1: y(value), y2: y(value) });
  const middle = pointed && x(pointed.time + step / 2);
  return h("svg", { width, height: HEIGHT, role: "img", "aria-label": `${chart.title} over time; the peak is ${chart.format(peak)}` },
    levels.map((level) => [across("grid", level), h("text.level", { x: MARGIN.left - 7, y: y(level) + 4 }, compact(level))]),
    timeMarks(right - MARGIN.left).filter(([time]) => x(time) < right - 16)
      .map(([time, label]) => h("text.time", { x: x(time), y: HEIGHT - 4 }, label)),
    layers.filter((layer) => layer.high.some((value, index) => value > layer.low[index]))
      .reverse().map((layer) => shapes(layer, chart.stacked, x, y)),
    limit != null && [across("limit", limit), h("text.limit", { x: MARGIN.left + 4, y: y(limit) + 13 }, `limit ${money(limit)}`)],
    pointed && h("line.cursor", { x1: middle, x2: middle, y1: MARGIN.top, y2: bottom }),
  );
}

/** A layer's area and edge, broken wherever nothing was recorded. */
function shapes({ kind, low, high }, stacked, x, y) {
  const { points, step } = shown;
  const runs = [];
  points.forEach((point, index) => {
    if (!index || point.time - points[index - 1].time > 1.5 * step) runs.push([]);
    runs.at(-1).push(index);
  });
  const trace = (run, values) => [
    `${x(points[run[0]].time)},${y(values[run[0]])}`,
    ...run.map((index) => `${x(points[index].time + step / 2)},${y(values[index])}`),
    `${x(points[run.at(-1)].time + step)},${y(values[run.at(-1)])}`,
  ];
  const area = runs.map((run) => `M${[...trace(run, high), ...trace(run, low).reverse()].join("L")}Z`).join("");
  const edge = runs.map((run) => `M${trace(run, high).join("L")}`).join("");
  return stacked ? h(`path.band.${kind}`, { d: area }) : [h(`path.wash.${kind}`, { d: area }), h(`path.edge.${kind}`, { d: edge })];
}

function roundLevels(peak, smallest) {
  const power = 10 ** Math.floor(Math.log10(peak / 4));
  const step = Math.max(smallest, power * [1, 2, 5, 10].find((factor) => factor * power * 4 >= peak));
  return Array.from({ length: Math.ceil(peak / step) + 1 }, (_, index) => index * step);
}

function timeMarks(width) {
  const { from, to, simulated } = shown;
  const step = TIME_STEPS.find((step) => (to - from) / step <= width / 68) ?? to - from;
  const shift = simulated ? 0 : -60 * new Date(to * 1000).getTimezoneOffset();
  const label = simulated ? elapsed : step >= 86400 ? day : step >= 60 ? minute : second;
  const marks = [];
  for (let time = Math.ceil((from + shift) / step) * step - shift; time <= to; time += step) marks.push([time, label(time)]);
  return marks;
}

function point(time) {
  cursor = time;
  if (shown) draw();
}

const charts = byId("charts");

function pointAt(event) {
  const box = event.target.closest("svg")?.getBoundingClientRect();
  if (!box || !shown.points.length) return;
  const share = (event.clientX - box.left - MARGIN.left) / (box.width - MARGIN.left - MARGIN.right);
  const time = shown.from + share * (shown.to - shown.from) - shown.step / 2;
  point(shown.points.reduce((a, b) => (Math.abs(b.time - time) < Math.abs(a.time - time) ? b : a)).time);
}

charts.addEventListener("pointermove", pointAt);
charts.addEventListener("pointerdown", pointAt);
charts.addEventListener("keydown", (event) => {
  const times = shown.points.map((point) => point.time);
  const at = times.includes(cursor) ? times.indexOf(cursor) : times.length;
  const leap = event.shiftKey ? 10 : 1;
  const next = { ArrowLeft: at - leap, ArrowRight: at + leap, Home: 0, End: times.length }[event.key];
  if (next === undefined) return;
  event.preventDefault();
  point(times[Math.max(0, Math.min(times.length - 1, next))]);
});
charts.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && point(null));
charts.addEventListener("blur", () => point(null));
addEventListener("resize", () => point(cursor));
