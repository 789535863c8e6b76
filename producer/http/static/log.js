// A job's stderr, of all its runs, followed for as long as it is shown.
import { call } from "./api.js";
import { el } from "./dom.js";
import { watch } from "./feeds.js";
import { bytesOf, isFinal } from "./format.js";
import { badge, card, empty, shown } from "./parts.js";

const mostCharacters = 200000;

// A run's text may come in pieces that end within a character, so each run has its own decoder.
async function readOn(id, signal, previous) {
  const wait = previous && !isFinal(previous.state) ? "20s" : null;
  const page = await call("GET", `jobs/${id}/logs`, { cursor: previous?.cursor, wait }, signal);
  const runs = previous?.runs ?? [];
  for (const piece of page.pieces) {
    if (runs.at(-1)?.run !== piece.run) runs.push({ run: piece.run, attempt: piece.attempt, text: "", decoder: new TextDecoder() });
    const run = runs.at(-1);
    if (piece.skipped > 0) run.text += `${run.text && "\n"}[…]\n`;
    run.text += run.decoder.decode(bytesOf(piece, "text"), { stream: true });
  }
  let room = mostCharacters;
  const kept = runs.toReversed().filter((run) => {
    if (room <= 0) return false;
    if (run.text.length > room) run.text = `[…]\n${run.text.slice(-Math.ceil(room / 2))}`;
    room -= run.text.length + 1000;
    return true;
  });
  return { ...page, runs: kept.reverse() };
}

// Terminal colours would show as noise.
// eslint-disable-next-line no-control-regex -- a terminal's escape sequences begin with one
const plain = (text) => text.replace(/\x1b\[[0-9;?]*[A-Za-z]/g, "");

export function logCard({ id, state }, title = "Log") {
  const feed = watch(`log ${id}`, (signal, { previous }) => readOn(id, signal, previous),
    (tookMs, log) => (isFinal(log.state) ? 3000 : 250));
  const summary = [state === "running" && badge("info", "Following"), " ", feed.value?.gap && "This job’s consumer does not answer."];
  return card({ id: "log", title, summary }, shown(feed, ({ runs }) => (runs.some((run) => run.text)
    ? el("div", { class: "log", tabindex: 0, role: "region", "aria-label": title }, el("div", {}, runs.map((run) =>
      el("div", { "data-key": run.run }, el("small", {}, `Run ${run.run + 1}, attempt ${run.attempt}`), el("pre", {}, plain(run.text))))))
    : empty("It has written nothing to stderr."))));
}
