// What the page has seen since it was opened. The producer keeps only totals; rates are their
// differences from one answer to the next.
import { sum } from "./format.js";

export const windowSeconds = 300;
const gapSeconds = 10;
const totalNames = ["succeeded", "failed", "retries", "crashes"];

// Each of these is a list of {time, waiting, ...a rate for each total}. A point without rates
// follows a gap.
export const overall = [];
export const byQueue = new Map();

let previous = null;

function append(points, point, seconds) {
  points.push(point);
  while (points[0].time < point.time - seconds) points.shift();
}

export function record(queues) {
  const time = Date.now() / 1000;
  const elapsed = previous ? time - previous.time : Infinity;
  if (elapsed >= 0 && elapsed < 0.5) return;
  const growth = (queue, name) =>
    (queue.totals?.[name] ?? 0) - (previous.totals.get(queue.name)?.[name] ?? 0);
  // Totals fall only when the producer restarts.
  const follows = elapsed > 0 && elapsed < gapSeconds &&
    queues.every((queue) => totalNames.every((name) => growth(queue, name) >= 0));

  const pointOf = (some) => {
    const point = { time, waiting: sum(some, (queue) => queue.waiting) };
    for (const name of follows ? totalNames : []) {
      point[name] = sum(some, (queue) => growth(queue, name)) / elapsed;
    }
    return point;
  };
  append(overall, pointOf(queues), windowSeconds);
  for (const queue of queues) {
    if (!byQueue.has(queue.name)) byQueue.set(queue.name, []);
    append(byQueue.get(queue.name), pointOf([queue]), 60);
  }
  previous = { time, totals: new Map(queues.map((queue) => [queue.name, queue.totals])) };
}

export function recordGap() {
  previous = null;
}

// The mean of a rate over the last few points: steadier than the very last.
export function lately(points, name) {
  const rated = points.slice(-5).filter((point) => name in point);
  return sum(rated, (point) => point[name]) / (rated.length || 1);
}
