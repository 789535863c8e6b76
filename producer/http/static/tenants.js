// The tenants that are paused or have the most jobs.
import { link, linkTo, to } from "./address.js";
import { field, limits, moment } from "./format.js";
import { limitsAction, pauseAction } from "./limits.js";
import { badge, buttons, card, figure, note, table } from "./parts.js";

const jobsOf = (tenant) => tenant.ready + tenant.running;

function tenantState(tenant) {
  if (tenant.paused) return badge("warn", "Paused");
  if (tenant.snoozed_until) return [badge("warn", "Snoozed"), note(`Until ${moment(tenant.snoozed_until)}`)];
  return jobsOf(tenant) > 0 ? badge("good", "Working") : badge("", "Idle");
}

const tenantLimitsAction = (tenant, queue) => limitsAction({
  queue, scope: { tenant: tenant.name }, whom: `${tenant.name} on ${queue}`,
  text: "An empty field leaves the limit that the queue has for each tenant.",
}, tenant);

export function tenantsCard(queues, most) {
  const ranked = queues.flatMap((queue) => (queue.tenants ?? []).map((tenant) => [queue, tenant]))
    .sort(([, a], [, b]) => b.paused - a.paused || jobsOf(b) - jobsOf(a)).slice(0, most);
  // A name that is not UTF-8 is shown as well as may be, but cannot be put in an address.
  const rows = ranked.map(([queue, tenant]) => [
    `${queue.name} ${tenant.name ?? tenant.name_base64}`,
    tenant.name ? link(to("jobs", "", { queue: queue.name, tenant: tenant.name }), tenant.name) : field(tenant, "name") || "(none)",
    linkTo("queue", queue.name), tenantState(tenant),
    limits(tenant.concurrency ?? queue.tenant_concurrency, tenant.rate ?? queue.tenant_rate),
    figure(tenant.ready), figure(tenant.running),
    tenant.name && buttons(pauseAction(tenant, queue.name, tenant.name), tenantLimitsAction(tenant, queue.name)),
  ]);
  const columns = [["Tenant", "wide"], "Queue", "State", "Limits", ["Ready", "number"], ["Running", "number"], ["Actions", "actions"]];
  return rows.length > 0 && card({ id: "tenants", title: "Busiest tenants" }, table(columns, rows));
}
