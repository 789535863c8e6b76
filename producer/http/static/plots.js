import { el, svg } from "./dom.js";
import { duration, rough } from "./format.js";
import { lately, windowSeconds } from "./history.js";
import { card } from "./parts.js";

// For each plot, its series: the field of a point, its label and its tone.
const plots = {
  Throughput: [["succeeded", "succeeded", "good"]],
  Failures: [["failed", "failed", "bad"], ["retries", "retried", "warn"], ["crashes", "lost", "odd"]],
  Backlog: [["waiting", "waiting", "info"]],
};

// The least of 2, 4, 6, 10, 20… that is at least `value`: its half is round too.
function roundUp(value) {
  const scale = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return [2, 4, 6, 10].map((step) => step * scale).find((top) => top >= value);
}

// Lines and their areas in a box of 100 by 100, broken wherever the page was not being answered.
function draw(points, series, seconds, top) {
  const now = points.at(-1)?.time;
  const stretches = [];
  for (const point of points) {
    if (point.succeeded === undefined || stretches.length === 0) stretches.push([]);
    if (point.succeeded !== undefined) stretches.at(-1).push(point);
  }
  const x = (point) => (100 - (100 * (now - point.time)) / seconds).toFixed(2);
  const shapes = series.toReversed().flatMap(([name, , tone]) =>
    stretches.filter((stretch) => stretch.some((point) => point[name] > 0)).map((stretch) => {
      const line = stretch.map((point) => `${x(point)},${(100 - (100 * point[name]) / top).toFixed(2)}`);
      const floor = `${x(stretch.at(-1))},100 ${x(stretch[0])},100`;
      return svg("g", { class: tone },
        svg("polygon", { points: `${line.join(" ")} ${floor}` }),
        svg("polyline", { points: line.join(" ") }));
    }));
  return svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": true }, shapes);
}

function peak(points, series) {
  return Math.max(0, ...points.flatMap((point) => series.map(([name]) => point[name] ?? 0)));
}

export function sparkline(points) {
  const series = [plots.Throughput[0], plots.Failures[0]];
  return el("div", { class: "spark" }, draw(points, series, 60, peak(points, series) || 1));
}

export function plotCards(points) {
  const seen = points.at(-1)?.time - points[0]?.time || 0;
  const seconds = [60, 120].find((span) => span >= seen) ?? windowSeconds;
  const labels = (axis, texts) => el("div", { class: axis }, texts.map((text) => el("span", {}, text)));
  return Object.entries(plots).map(([title, series]) => {
    const top = roundUp(peak(points, series));
    const legend = series.map(([name, label, tone]) => {
      const value = name === "waiting" ? rough(points.at(-1)?.waiting ?? 0) : `${rough(lately(points, name))}/s`;
      return el("span", {}, el("i", { class: tone }), el("b", {}, value), ` ${label}`);
    });
    return card({ id: `plot-${title.toLowerCase()}`, title, tools: el("p", { class: "legend" }, legend), width: "third" },
      el("div", { class: "plot" },
        labels("y", [rough(top), rough(top / 2), "0"]),
        draw(points, series, seconds, top),
        labels("x", [`${duration(seconds).replace(" 0s", "")} ago`, "now"])));
  });
}
