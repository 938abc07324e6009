// The top of the page: four figures, the job that was searched for, and what the controller decided.

import { byId, command, empty, first, h, meter, searchLink, show } from "roost/dom";
import { capital, counted, day, minute, money, second, whole } from "roost/format";
import { MOST_CARDS, STATES, stateMark } from "roost/matrix";

export const TO_COME = "Jobs that max_idle or max_materialize has not put in the queue yet.";

const figure = (id, text) => h("b", { id }, text);
const keyed = (kind, id, amount, label) => h("li", {}, h(`i.swatch.${kind}`), figure(id, whole(amount)), ` ${label}`);

function tile(title, aside, headline, bar, key) {
  return h("div.tile", {},
    h("div.top", {}, h("h2", {}, title), aside && h("span", {}, aside)), h("p.headline", {}, headline), bar, h("ul.key", {}, key));
}

function cores({ cpus, gpus }) {
  const closed = cpus.total - cpus.busy - cpus.free;
  return tile("Cores", gpus.total > 0 && `${whole(gpus.busy)} of ${counted(gpus.total, "GPU")} busy`,
    [figure("cpus-busy", whole(cpus.busy)), " busy of ", h("span", { id: "cpus-total" }, whole(cpus.total))],
    meter([["busy", cpus.busy], ["free", cpus.free], ["closed", closed], ["booting", cpus.booting]], cpus.total + cpus.booting),
    [
      keyed("free", "cpus-free", cpus.free, "free"),
      closed > 0 && keyed("closed", null, closed, "closed"),
      keyed("booting", "cpus-booting", cpus.booting, "booting"),
    ]);
}

function jobs({ jobs, users, jobs_to_come: toCome }) {
  return tile("Jobs", users.length > 0 && counted(users.length, "user"),
    [figure("jobs-running", whole(jobs.running)), " running"],
    meter([["running", jobs.running], ["waiting", jobs.idle], ["held", jobs.held]], jobs.running + jobs.idle + jobs.held),
    [
      keyed("waiting", "jobs-idle", jobs.idle, "waiting"),
      keyed("held", "jobs-held", jobs.held, "held"),
      toCome > 0 && h("li", { title: TO_COME }, figure("jobs-to-come", whole(toCome)), " to come"),
    ]);
}

function nodes({ nodes, groups, up }) {
  const counts = STATES.map((state) => [state, nodes.filter((node) => node.state === state).length]).filter(([, n]) => n);
  const most = groups.reduce((sum, group) => sum + (group.max ?? group.nodes), 0);
  return tile("Nodes", false,
    [figure("node-count", whole(up ? nodes.length : null)), most >= nodes.length && groups.some((group) => group.elastic) && ` of up to ${whole(most)}`],
    meter(counts, Math.max(most, nodes.length)),
    counts.map(([state, count]) => h("li", {}, stateMark(state), figure(null, whole(count)), ` ${state}`)));
}

function cost({ cost_per_hour: cost, max_cost_per_hour: limit, budgets }) {
  return tile("Cost", limit == null ? !budgets.length && "no limit set" : `limit ${money(limit)}`,
    [figure("cost", money(cost)), " per hour"],
    meter([["cost", cost]], limit),
    cost != null && [
      limit > 0 && h("li", {}, figure(null, `${whole((100 * cost) / limit)}%`), " of the limit"),
      h("li", {}, figure(null, money(24 * cost)), " a day"),
      ...budgets.map(({ period, spent, left, forecast, assumed }) =>
        h("li", { title: "Elastic machines only: no egress, NAT or standing hosts" },
          figure(`spent-${period}`, money(spent)),
          ` ${assumed ? "taken as spent" : "spent"} this ${period}, ${money(left)} left, forecast ${money(forecast)}`)),
    ]);
}

export function showTiles(status) {
  show(byId("tiles"), [cores, jobs, nodes, cost].map((draw) => draw(status)));
}

function doing({ state, node, used_mib: used, granted_mib: granted }) {
  if (state !== "running") return { idle: " is waiting.", held: " is held." }[state] ?? " is in this batch, or has left the queue.";
  const memory = used == null ? "not reported yet" : `${whole(used)} MiB${granted ? ` of ${whole(granted)}` : ""}`;
  return [" is running", node && [" on ", searchLink(node)], `. Memory used: ${memory}.`];
}

export function showFound({ found }) {
  show(byId("found"), found?.jobs.map((job) =>
    h("li", {}, h("span", {}, h("b", { title: job.queue }, `Job ${job.id}`), doing(job)), command(`roost why ${job.id}`))));
}

export function showDecisions({ decisions, time, nodes }, all) {
  const when = (then) => (time - then < 43200 ? second(then) : `${day(then)} ${minute(then)}`);
  const shown = all ? decisions : first(decisions, nodes.length > MOST_CARDS ? 5 : 3);
  show(byId("decisions"),
    decisions.length
      ? h("ol.decisions", {}, shown.map((decision) =>
        h("li", { "data-action": decision.action },
          h("div", {}, h("b", {}, decision.summary), h("time", {}, when(decision.time))), h("p", {}, capital(decision.reason)))))
      : empty("None yet."),
    shown.length < decisions.length && h("button.more", { "data-more": "decisions" }, "Show earlier ones"));
}
