// Asks the producer for its status once a second while the page is in view, and shows it.
import { call, getToken, setToken } from "./api.js";
import { byId, setText } from "./dom.js";
import { moment } from "./format.js";
import { record, recordGap } from "./history.js";
import { closeJob, refreshJob } from "./job.js";
import { showOverview } from "./overview.js";
import { showPlots } from "./plots.js";

const intervalMs = 1000;

let latest = null;
let latestAt = null;
let round = 0;
let nextRound;
let toastEnd;

function showLink(tone, name, explanation = "") {
  byId("link").className = `badge ${tone}`;
  setText(byId("link"), name);
  byId("banner").className = `banner ${tone}`;
  byId("banner").hidden = !explanation;
  setText(byId("banner"), explanation);
  document.title = tone === "good" ? "drainq" : `${name} · drainq`;
}

// Leaves the last view as it is, greyed, and a gap in its plots.
function showOutage(name, explanation) {
  recordGap();
  const shown = latest ? ` This is how things stood at ${moment(latestAt)}.` : "";
  showLink("bad", name, `${explanation}.${shown}`);
  byId("main").classList.add("stale");
}

function showStatus(status) {
  const { store, queues } = status;
  const failing = `New jobs are refused until the store works again: ${store}`;
  byId("login").hidden = true;
  if (store === "standby") {
    recordGap();
    byId("main").hidden = true;
    return showLink("warn", "Standby", "This producer is a standby. The active one has the queues.");
  }
  // A store that cannot even be read has no queues to report.
  if (store !== "ok" && queues.length === 0) return showOutage("Store failing", failing);

  [latest, latestAt] = [status, Date.now()];
  byId("main").hidden = false;
  byId("main").classList.remove("stale");
  if (store === "ok") showLink("good", "Live");
  else showLink("bad", "Store failing", failing);
  record(queues);
  showOverview(status);
  showPlots();
}

function askForToken() {
  if (byId("job").open) closeJob();
  showLink("", "Signed out");
  byId("main").hidden = true;
  byId("login").hidden = false;
  setText(byId("login-error"), getToken() ? "The producer did not accept that token." : "");
  byId("token").select();
  byId("token").focus();
}

// A newer round supersedes one that is still waiting for its answer.
async function refresh() {
  clearTimeout(nextRound);
  const mine = ++round;
  const started = performance.now();
  const answer = await call("GET", "status?details=true").catch((error) => error);
  if (mine !== round) return;
  if (answer.status === 401) return askForToken();
  if (answer instanceof Error) {
    showOutage("Disconnected", `Reconnecting: ${answer.message}`);
  } else {
    showStatus(answer);
    refreshJob();
  }
  // A producer that is slow to answer is asked less often.
  const pause = Math.min(Math.max(intervalMs, 5 * (performance.now() - started)), 5 * intervalMs);
  if (!document.hidden) nextRound = setTimeout(refresh, pause);
}

function toast(text) {
  setText(byId("toast"), text);
  clearTimeout(toastEnd);
  toastEnd = setTimeout(() => setText(byId("toast"), ""), 5000);
}

async function act({ job, action }) {
  try {
    const { matched, state } = await call("POST", `jobs/${job}/${action}`);
    if (matched && action !== "cancel") toast(`Job #${job} will run again.`);
    else if (matched) toast(`Job #${job} is ${state === "running" ? "being stopped" : "cancelled"}.`);
    else toast(`Nothing to do: job #${job} is already ${state}.`);
  } catch (error) {
    toast(`Job #${job}: ${error.message}.`);
  }
  refresh();
}

async function overrule({ overrule: action, release, queue }) {
  try {
    await call("POST", `releases/${action}?${new URLSearchParams({ name: release, queue })}`);
    toast(`The release is ${action}ed on ${queue}.`);
  } catch (error) {
    toast(`The verdict stands: ${error.message}.`);
  }
  refresh();
}

document.addEventListener("click", ({ target }) => {
  if (target.dataset?.overrule) overrule(target.dataset);
  if (target.dataset?.action) act(target.dataset);
});
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input")) return;
  event.preventDefault();
  byId("find-id").focus();
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());
byId("filter").addEventListener("input", () => showOverview(latest));
byId("find").addEventListener("submit", (event) => {
  event.preventDefault();
  location.hash = `job/${byId("find-id").value.match(/\d+/)}`;
  event.target.reset();
});
byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  setToken(byId("token").value.trim());
  refresh();
});

refresh();
