// Failed jobs by cause, and one cause with its example.
import { hereWith, link, linkTo, to } from "./address.js";
import { call } from "./api.js";
import { el } from "./dom.js";
import { read, watch } from "./feeds.js";
import { count, field, fromNow, moment, plural } from "./format.js";
import { contentsCard, readJob } from "./job.js";
import { jobsCard } from "./jobs.js";
import { logCard } from "./log.js";
import { block, buttons, card, empty, facts, heading, joined, note, sample, seeAll, shown, table, tabs } from "./parts.js";
import { selectionAction } from "./selection.js";

const readCauses = (filter, limit) => read("failures", { ...filter, limit }, 3000);
const queueLinks = (group) => joined(group.queues.map((queue) => linkTo("queue", queue)), ", ");
const retryAction = (text, { cause }, { queue }) => selectionAction(text, queue ? { cause, queue } : { cause }, "failed");

function causeTable({ groups, others }, { queue }) {
  const columns = [
    ["Jobs", "number id"], ["Error of the latest", "wide text"], "Queues", ["First", "number"], ["Last", "number"], ["Action", "actions"],
  ];
  return [
    table(columns, groups.map((group) => [
      group.cause, el("b", {}, count(group.count)),
      link(to("cause", group.cause, { queue }), sample(field(group, "error") || "(no message)", "bad")),
      queueLinks(group), fromNow(group.first_seen), fromNow(group.last_seen), retryAction("Retry…", group, { queue }),
    ]), "No failed jobs."),
    others > 0 && el("p", { class: "pager zero" }, `${plural(others, "more job")} failed of rarer causes.`),
  ];
}

export function causesCard(filter, most) {
  return card({ id: "failures", title: "Failed jobs by cause", tools: seeAll("failures", filter) },
    shown(readCauses(filter, most), (report) => causeTable(report, filter)));
}

export function failuresPage({ query, status }) {
  const { queue, since } = query;
  const spans = [[null, "Any time"], ["15m", "15 minutes"], ["1h", "An hour"], ["24h", "A day"]];
  return [
    heading("", "Failures", queue && note("of ", linkTo("queue", queue), " · ", link(hereWith({ queue: null }), "every queue")),
      buttons(selectionAction("Retry all…", queue ? { queue } : {}, "failed", status.queues))),
    card({ id: "failures", title: "By cause", summary: "Ids, numbers and paths in an error do not make it another cause" },
      tabs("Failed within", "since", since, spans),
      shown(readCauses({ queue, since }, 100), (report) => causeTable(report, { queue }))),
  ];
}

// The example stays while more jobs fail, so that its log can be read. Null if there is no such cause.
async function findCause(name, queue, signal, previous) {
  const { groups } = await call("GET", "failures", { queue, limit: 1000 }, signal);
  const group = groups.find(({ cause }) => cause === name) ?? null;
  if (!group || !previous || group.count < previous.count) return group;
  return { ...previous, count: group.count, last_seen: group.last_seen, queues: group.queues };
}

export function causePage({ name, query }) {
  const { queue } = query;
  const feed = watch(`cause ${name} ${queue}`, (signal, { previous }) => findCause(name, queue, signal, previous));
  const group = feed.value;
  const example = group && readJob(group.example).value;
  return [
    heading("Cause", name, queue && note("in ", linkTo("queue", queue)),
      group && buttons(retryAction(`Retry ${plural(group.count, "job")}…`, group, { queue }))),
    card({ id: "facts" }, shown(feed, () => (group ? [
      block(field(group, "error"), { class: "bad" }),
      facts({
        "Failed jobs": count(group.count), "Queues": queueLinks(group), "First seen": moment(group.first_seen),
        "Last seen": `${moment(group.last_seen)}, ${fromNow(group.last_seen)}`, "Example": linkTo("job", group.example),
      }),
    ] : empty("No failed job has this cause now.")))),
    example && [contentsCard(example, "payload", "The example’s payload"), logCard(example, "The example’s log")],
    jobsCard({ cause: name }, query, { usualState: "failed" }),
  ];
}
