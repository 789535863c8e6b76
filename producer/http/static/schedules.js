import { action, ask } from "./actions.js";
import { link, linkTo, to } from "./address.js";
import { call, queryOf } from "./api.js";
import { el } from "./dom.js";
import { read, watch } from "./feeds.js";
import { duration, fromNow, moment, secondsSince, zoneAt } from "./format.js";
import { contentsCard } from "./job.js";
import {
  badge, buttons, card, facts, filterBox, heading, named, note, nothing, pager, pageSize, sample, seeAll, shown, stateBadge, table,
} from "./parts.js";

const reasons = { missed: "no producer was running", overlap: "the last job had not ended" };
const missedRules = { latest: "One job, for the newest", all: "A job for each", skip: "Skipped" };
const overlapRules = { skip: "The time is skipped", wait: "One job runs after it", allow: "Another starts beside it" };

const timing = ({ cron, every, tz }) => (cron ? [el("code", {}, cron), note(tz)] : `every ${duration(every).replace(/ 0\w$|\.0(?=s)/, "")}`);

function scheduleState({ paused, trouble, overdue_seconds: overdue }) {
  if (trouble) return [badge("bad", "Cannot run"), sample(trouble, "bad")];
  if (paused) return badge("warn", "Paused");
  return overdue === null ? badge("good", "Active") : [badge("bad", "Overdue"), note(`No success for ${duration(overdue)}`)];
}

// It names the zone, which need not be the schedule's.
function nextTime({ next_at: next, held_at: held }) {
  return [next ? [secondsSince(next) > -1 ? "now" : fromNow(next), note(moment(next), " ", zoneAt(next))] : nothing(), held && note(`The job of ${moment(held)} waits for the last`)];
}

function lastOutcome({ last_outcome: outcome, last_job: job }) {
  return [
    outcome && [stateBadge(outcome.state), " ", linkTo("job", outcome.job), note(moment(outcome.finished_at)), sample(outcome.error, "bad")],
    job && job !== outcome?.job ? note(linkTo("job", job), " has not ended") : !outcome && nothing(),
  ];
}

function skipped({ last_skip: skip }) {
  if (!skip) return null;
  const times = skip.first_at === skip.last_at ? moment(skip.last_at) : `${moment(skip.first_at)} to ${moment(skip.last_at)}`;
  return [`Because ${reasons[skip.reason] ?? skip.reason}`, note(times)];
}

function controls({ name, paused }) {
  const [text, route, done] = paused ? ["Resume", "resume", "resumed"] : ["Pause", "pause", "paused"];
  return [
    action("Run now", `Run schedule ${name} now`, async () => {
      const { id } = await call("POST", `schedules/${name}/run`);
      return `Schedule ${name} has made job #${id}.`;
    }),
    action(text, `${text} schedule ${name}`, async () => {
      await call("POST", `schedules/${name}/${route}`);
      return `Schedule ${name} is ${done}.`;
    }),
  ];
}

function removeAction(name) {
  return action("Remove…", `Remove schedule ${name}`, () => ask({
    title: `Remove schedule ${name}?`, text: "It makes no more jobs. Those that it has made stay.", yes: "Remove", destroys: true,
  }, async () => {
    await call("POST", `schedules/${name}/remove`);
    if (location.hash === to("schedule", name)) location.hash = to("schedules");
    return `Schedule ${name} is removed.`;
  }), "danger");
}

function scheduleTable(schedules, ...ifEmpty) {
  const columns = [["Schedule", "wide"], "When", "State", "Next", "Last outcome", "Last skipped", ["Actions", "actions"]];
  return table(columns, schedules.map((schedule) => [
    schedule.name, named(linkTo("schedule", schedule.name), [linkTo("queue", schedule.queue), schedule.owner && ` · owner ${schedule.owner}`]),
    timing(schedule),
    scheduleState(schedule), nextTime(schedule), lastOutcome(schedule), skipped(schedule), buttons(controls(schedule)),
  ]), ifEmpty);
}

export function overdueCard({ overdue_schedules: overdue = [] }) {
  return overdue.length > 0 && card({ id: "schedules", title: "Overdue schedules", tools: seeAll("schedules") }, scheduleTable(overdue.slice(0, 5)));
}

// The producer's pages are far longer than ours, and its cursor is the last name that is not wanted.
async function findSchedules({ queue, filter = "", cursor }, signal) {
  const found = [];
  for (let page = { more: true, cursor }; page.more && found.length <= pageSize;) {
    page = await call("GET", "schedules", { queue, cursor: page.cursor }, signal);
    found.push(...page.schedules.filter(({ name }) => name.toLowerCase().includes(filter.trim().toLowerCase())));
  }
  return { schedules: found.slice(0, pageSize), next: found.length > pageSize && found[pageSize - 1].name };
}

export function schedulesPage({ query }) {
  const feed = watch(`schedules${queryOf(query)}`, (signal) => findSchedules(query, signal));
  const ifEmpty = query.filter || query.queue || query.cursor ? "No schedule matches."
    : ["No schedule yet. Try ", el("code", {}, "drainq schedule set tick --queue demo --every 1m hello")];
  return [
    heading("", "Schedules", query.queue && note("of ", linkTo("queue", query.queue), " · ", link(to("schedules"), "every queue"))),
    card({ id: "schedules", title: "By name", tools: filterBox("schedules", query) },
      shown(feed, ({ schedules, next }) => [scheduleTable(schedules, ifEmpty), pager(query, next)])),
  ];
}

export function schedulePage({ name }) {
  const feed = read(`schedules/${encodeURIComponent(name)}`, {}, 1000);
  return [
    heading("Schedule", name, feed.value && [scheduleState(feed.value), buttons(controls(feed.value), removeAction(name))]),
    shown(feed, (schedule) => [
      card({ id: "facts" }, facts({
        "Queue": linkTo("queue", schedule.queue),
        "Owner": schedule.owner,
        "When": timing(schedule),
        "Next": nextTime(schedule),
        "Last outcome": lastOutcome(schedule),
        "Last success": moment(schedule.succeeded_at) || "Never",
        "Last skipped": skipped(schedule),
        "Times missed in downtime": missedRules[schedule.missed],
        "If the last job has not ended": overlapRules[schedule.overlap],
      })),
      contentsCard(schedule, "payload", "Payload"),
    ]),
  ];
}
