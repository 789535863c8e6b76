// What a page reads besides the status. A feed is kept fresh for as long as each drawing of the page
// asks for it, and its request is aborted as soon as one does not.
import { call, queryOf } from "./api.js";

const feeds = new Map();
const asked = new Set();

export const redraw = () => dispatchEvent(new Event("redraw"));

// Whatever is slow to answer is asked less often: it gets at most a tenth of the producer's time.
const leisurely = (everyMs) => (tookMs) => Math.max(everyMs, 10 * tookMs);

async function run(feed, load, pauseMs) {
  const { signal } = feed.control;
  const report = (progress) => {
    feed.progress = progress;
    redraw();
  };
  while (!signal.aborted) {
    const started = performance.now();
    const woken = new Promise((wake) => Object.assign(feed, { wake }));
    try {
      feed.value = await load(signal, { previous: feed.value, report });
      feed.error = null;
    } catch (error) {
      feed.error = error;
      if (error.status === 404) feed.value = undefined;
    }
    if (signal.aborted) return;
    redraw();
    const pause = (feed.error ? leisurely(2000) : pauseMs)(performance.now() - started, feed.value);
    const timer = pause < Infinity && setTimeout(() => document.hidden || feed.wake(), pause);
    await woken;
    clearTimeout(timer);
  }
}

// Returns {value, error, progress}; the value is undefined until `load` has first succeeded.
export function watch(key, load, pauseMs = leisurely(2000)) {
  asked.add(key);
  if (!feeds.has(key)) {
    feeds.set(key, { control: new AbortController() });
    run(feeds.get(key), load, pauseMs);
  }
  return feeds.get(key);
}

export function read(path, parameters = {}, everyMs = 2000) {
  return watch(path + queryOf(parameters), (signal) => call("GET", path, parameters, signal), leisurely(everyMs));
}

export function refreshFeeds() {
  for (const feed of feeds.values()) feed.wake();
}

// Drops those that were not asked for since the last call.
export function dropUnusedFeeds() {
  for (const [key, feed] of feeds) {
    if (asked.has(key)) continue;
    feed.control.abort();
    feed.wake();
    feeds.delete(key);
  }
  asked.clear();
}
