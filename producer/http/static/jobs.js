// Jobs in any state, filtered and paged.
import { hereWith, link, linkTo } from "./address.js";
import { call, queryOf } from "./api.js";
import { el } from "./dom.js";
import { watch } from "./feeds.js";
import { count, duration, field, fieldOrStart, fromNow, jobStates, moment, secondsSince, stateOf, states, sum } from "./format.js";
import { buttons, card, heading, input, named, note, nothing, pager, pageSize, sample, shown, stateBadge, table, tabs } from "./parts.js";
import { filters, jobAction, selectionAction } from "./selection.js";

const mostRunning = 5000;
const searches = ["payload", "error"];

// The producer may answer with fewer jobs than were asked for, as a search does with its first finds.
async function gather(parameters, most, signal, report) {
  const jobs = [];
  for (let { cursor } = parameters; ;) {
    const page = await call("GET", "jobs", { ...parameters, cursor, limit: Math.min(most - jobs.length, 1000) }, signal);
    jobs.push(...page.jobs);
    cursor = page.cursor;
    if (!page.more || jobs.length >= most) return { jobs, next: page.more && cursor };
    report({ jobs, searching: true });
  }
}

// A hung job is one that has run for long, whatever its id. So these are read whole, and paged here.
async function longestRunning(filter, cursor, signal) {
  const { jobs, next } = await gather({ ...filter, state: "running" }, mostRunning, signal, () => {});
  const start = (job) => (job.started_at ? Date.parse(job.started_at) : Number.MAX_SAFE_INTEGER);
  const from = Number(cursor) || 0;
  return {
    jobs: jobs.sort((a, b) => start(a) - start(b)).slice(from, from + pageSize),
    next: from + pageSize < jobs.length && from + pageSize,
    cut: Boolean(next),
  };
}

function timing(job) {
  if (job.state === "running") {
    return job.started_at ? [el("b", {}, duration(secondsSince(job.started_at))), note(`since ${moment(job.started_at)}`)] : nothing();
  }
  if (job.due_at) return [`due ${fromNow(job.due_at)}`, note(moment(job.due_at))];
  if (job.state === "waiting") return [fromNow(job.submitted_at), note("submitted")];
  const took = (new Date(job.finished_at) - new Date(job.started_at)) / 1000;
  return [moment(job.finished_at), took >= 0 && note(`took ${duration(took)}`)];
}

function jobTable(jobs, state, ifEmpty) {
  const time = { running: "Elapsed", waiting: "Waiting", all: "When" }[state] ?? "Ended";
  const columns = [
    ["Job", "id"], "State", ["Queue", "name"], ["Payload and error", "wide text"], ["Consumer", "name"],
    ["Attempts", "number"], [time, "number"], ["Action", "actions"],
  ];
  return table(columns, jobs.map((job) => {
    const consumer = field(job, "consumer");
    const tenant = field(job.options ?? {}, "tenant");
    return [
      job.id, linkTo("job", job.id), stateBadge(stateOf(job)),
      named(linkTo("queue", job.queue), tenant),
      [
        sample(fieldOrStart(job, "payload")), sample(field(job.last_run ?? job, "error"), "bad"),
        sample(field(job, "progress"), "info"),
      ],
      consumer && named(linkTo("consumer", consumer), job.release), count(job.attempts), timing(job), jobAction(job),
    ];
  }), ifEmpty);
}

function filterForm(names, filter) {
  const onsubmit = (event) => {
    event.preventDefault();
    const given = [...new FormData(event.target)].map(([name, value]) => [name, value.trim() || null]);
    location.hash = hereWith({ ...Object.fromEntries(given), cursor: null });
  };
  const fieldOf = (name) => input(name, filters[name], filter[name], { placeholder: /since|until/.test(name) && "2h, or a date" });
  const rare = names.filter((name) => !searches.includes(name));
  const none = Object.fromEntries([...names, "cursor"].map((name) => [name, null]));
  const inUse = rare.filter((name) => filter[name]);
  return el("form", { class: "filters", role: "search", onsubmit },
    searches.map(fieldOf), el("button", {}, "Search"),
    names.some((name) => filter[name]) && link(hereWith(none), "Clear"),
    el("details", {},
      el("summary", {}, "More filters", inUse.map((name) => el("span", { class: "chip" }, `${filters[name]}: ${filter[name]}`))),
      el("div", {}, rare.map(fieldOf))));
}

// `scope` is what the page fixes of the filter, and `counts` has the jobs of each state within it, if known.
export function jobsCard(scope, query, { counts = {}, usualState = "all", allQueues } = {}) {
  // A batch lies within one queue, and the producer takes only one of the two.
  const names = Object.keys(filters).filter((name) => !scope[name] && !((scope.queue || scope.batch) && /queue|batch/.test(name)));
  const own = Object.fromEntries(names.filter((name) => query[name]).map((name) => [name, query[name]]));
  const filter = { ...own, ...scope };
  const state = query.state ?? usualState;
  const order = query.order ?? (state === "waiting" || scope.batch ? "oldest" : "newest");
  const parameters = { ...filter, state: state === "all" ? null : state, newest_first: order === "newest", cursor: query.cursor };

  const feed = watch(`jobs${queryOf(parameters)}`, (signal, { report }) =>
    (state === "running" ? longestRunning(filter, query.cursor, signal) : gather(parameters, pageSize, signal, report)));
  const value = feed.value ?? (feed.error ? undefined : feed.progress ?? { jobs: [], searching: true });

  const counted = Object.keys(own).every((name) => name === "queue");
  const choices = ["all", ...jobStates].map((each) => [
    each === usualState ? null : each, states[each]?.[1] ?? "All",
    counted && each in counts && el("span", { class: "zero" }, ` ${count(counts[each])}`),
  ]);
  const reverse = order === "newest" ? "oldest" : "newest";
  const summary = state === "running"
    ? `the longest running first${value?.cut ? `, of the ${count(mostRunning)} with the lowest ids` : ""}`
    : [`the ${order} first · `, link(hereWith({ order: reverse, cursor: null }), `${reverse} first`)];
  const inBulk = jobStates.includes(state) && state !== "succeeded" && value?.jobs.length > 0
    && selectionAction(state === "waiting" || state === "running" ? "Cancel all…" : "Retry all…", filter, state, allQueues);

  return card({ id: "jobs", title: `${states[state]?.[1] ?? "All"} jobs`, summary, tools: buttons(inBulk) },
    tabs("State", "state", state === usualState ? null : state, choices),
    filterForm(names, own),
    shown({ value, error: feed.error }, ({ jobs, next, searching }) => [
      jobTable(jobs, state, searching ? "Searching…" : query.cursor ? "No more jobs match." : "No job matches."),
      searching && jobs.length > 0 && el("p", { class: "empty", role: "status" }, "Searching on…"),
      pager(query, next),
    ]));
}

export function jobsPage({ query, status }) {
  const queues = status.queues.filter((queue) => !query.queue || queue.name === query.queue);
  const counts = Object.fromEntries(jobStates.map((state) => [state, sum(queues, (queue) => queue[state])]));
  return [heading("", "Jobs"), jobsCard({}, query, { counts, allQueues: status.queues })];
}
