// Asks the producer for its status once a second while the page is in view, and draws the page that
// the address names.
import { setReadOnly } from "./actions.js";
import { here, to } from "./address.js";
import { call, getToken, setToken } from "./api.js";
import { batchesPage, batchPage } from "./batches.js";
import { consumerPage, consumersPage, recordConsumers } from "./consumers.js";
import { byId, el, patch, setText } from "./dom.js";
import { causePage, failuresPage } from "./failures.js";
import { dropUnusedFeeds, refreshFeeds } from "./feeds.js";
import { moment } from "./format.js";
import { record, recordGap } from "./history.js";
import { jobPage } from "./job.js";
import { jobsPage } from "./jobs.js";
import { overviewPage } from "./overview.js";
import { card, empty, heading } from "./parts.js";
import { queuePage, queuesPage } from "./queues.js";
import { schedulePage, schedulesPage } from "./schedules.js";

const intervalMs = 1000;
const timeoutMs = 8000;

// Each section's title, and its pages by their kind. A page is a function from {name, query, status}
// to nodes, and the first is where the section's link leads.
const sections = {
  Overview: { "": overviewPage },
  Queues: { queues: queuesPage, queue: queuePage },
  Jobs: { jobs: jobsPage, job: jobPage },
  Failures: { failures: failuresPage, cause: causePage },
  Consumers: { consumers: consumersPage, consumer: consumerPage },
  Batches: { batches: batchesPage, batch: batchPage },
  Schedules: { schedules: schedulesPage, schedule: schedulePage },
};
const pages = new Map(Object.values(sections).flatMap(Object.entries));
const noPage = () => [heading("", "No such page"), card({}, empty("Choose a section above."))];

const main = byId("main");
let latest = null;
let latestAt = null;
let alarm = "";
let round = 0;
let nextRound;

function draw() {
  const { kind, name, query } = here();
  const focused = document.activeElement;
  patch(byId("sections"), Object.entries(sections).map(([title, kinds]) =>
    el("a", { href: to(Object.keys(kinds)[0]), "aria-current": Object.hasOwn(kinds, kind) && "page" }, title)));
  patch(main, main.hidden ? [] : (pages.get(kind) ?? noPage)({ name, query, status: latest }));
  dropUnusedFeeds();
  // A row loses the focus when it is moved.
  if (focused !== document.activeElement) focused.focus({ preventScroll: true });
  document.title = [alarm, kind && main.querySelector("h2")?.textContent, "drainq"].filter(Boolean).join(" · ");
}

let drawn = here();

function navigate() {
  const [before, now] = [drawn, drawn = here()];
  const opened = before.kind !== now.kind || before.name !== now.name;
  byId("question").close();
  if (opened) main.replaceChildren();
  draw();
  // A filter that acts as it is typed may be ahead of the address.
  for (const input of main.querySelectorAll("input:not([type=search]:focus)")) input.value = input.defaultValue;
  if (opened) {
    main.querySelector("h2")?.focus();
    scrollTo(0, 0);
  } else if (before.query.cursor !== now.query.cursor && !document.activeElement.matches("input")) {
    const list = main.querySelector("section:last-child h3");
    list?.setAttribute("tabindex", -1);
    list?.focus();
  }
}

function showLink(tone, name, explanation = "") {
  byId("link").className = `badge ${tone}`;
  setText(byId("link"), name);
  byId("banner").className = `banner ${tone}`;
  byId("banner").hidden = !explanation;
  setText(byId("banner"), explanation);
  alarm = tone === "good" ? "" : name;
}

// Leaves the last view as it is, greyed, and a gap in its plots.
function showOutage(name, explanation) {
  recordGap();
  const shown = latest ? ` This is how things stood at ${moment(latestAt)}.` : "";
  showLink("bad", name, `${explanation}.${shown}`);
  main.classList.add("stale");
}

function showStatus(status) {
  const { store, store_warning: warning, queues, consumers, role } = status;
  const failing = `New jobs are refused until the store works again: ${store}`;
  byId("login").hidden = true;
  byId("account").hidden = !role;
  byId("read-only").hidden = role !== "reader";
  setReadOnly(role === "reader");
  if (store === "standby") {
    recordGap();
    main.hidden = true;
    return showLink("warn", "Standby", "This producer is a standby. The active one has the queues.");
  }
  // A store that cannot even be read has no queues to report.
  if (store !== "ok" && queues.length === 0) return showOutage("Store failing", failing);

  // Their requests may hang on connections that the outage has left dead.
  if (main.classList.contains("stale")) dropUnusedFeeds();
  [latest, latestAt] = [status, Date.now()];
  main.hidden = false;
  main.classList.remove("stale");
  if (store !== "ok") showLink("bad", "Store failing", failing);
  else if (warning) showLink("warn", "Live", `The store is slowed: ${warning}`);
  else showLink("good", "Live");
  record(queues);
  recordConsumers(consumers);
}

function askForToken(refusal) {
  byId("question").close();
  showLink("", "Signed out");
  main.hidden = byId("account").hidden = byId("read-only").hidden = true;
  byId("login").hidden = false;
  const why = refusal.status === 403 ? `That token cannot show the dashboard: ${refusal.message}`
    : getToken() && "The producer did not accept that token.";
  setText(byId("login-error"), why);
  setText(byId("login-hint"), refusal.status === 401 && `The producer says: ${refusal.message}.`);
  draw();
  byId("token").select();
  byId("token").focus();
}

// A newer round supersedes one that is still waiting for its answer.
async function refresh() {
  clearTimeout(nextRound);
  const mine = ++round;
  const started = performance.now();
  const answer = await call("GET", "status", { details: true }, AbortSignal.timeout(timeoutMs)).catch((error) => error);
  if (mine !== round) return;
  if (answer.status === 403 && !getToken()) return showOutage("Refused", `Not allowed: ${answer.message}`);
  if (answer.status === 401 || answer.status === 403) return askForToken(answer);
  // A producer that is slow to answer is asked less often.
  const pause = Math.min(Math.max(intervalMs, 5 * (performance.now() - started)), 5 * intervalMs);
  if (!document.hidden) nextRound = setTimeout(refresh, pause);
  if (answer instanceof Error) showOutage("Disconnected", `Reconnecting: ${answer.message}`);
  else showStatus(answer);
  draw();
}

function refreshAll() {
  draw();
  refreshFeeds();
  refresh();
}

// Starts afresh, so that nothing stays of what another token could see.
function signOut() {
  setToken("");
  location.reload();
}

addEventListener("hashchange", navigate);
addEventListener("redraw", draw);
addEventListener("changed", refreshAll);
document.addEventListener("visibilitychange", () => document.hidden || refreshAll());
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input, select")) return;
  event.preventDefault();
  byId("find-text").focus();
});
byId("find").addEventListener("submit", (event) => {
  event.preventDefault();
  const text = byId("find-text").value.trim();
  const id = text.match(/^#?(\d+)$/)?.[1];
  location.hash = id ? to("job", id) : to("jobs", "", { payload: text || null });
  event.target.reset();
});
byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  setToken(byId("token").value.trim());
  refresh();
});
byId("sign-out").addEventListener("click", signOut);

refresh();
