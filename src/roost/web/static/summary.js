// The top of the page: four figures, what is stuck, and what the controller decided.

import { byId, empty, h, meter, show } from "roost/dom";
import { capital, counted, day, minute, money, second, whole } from "roost/format";
import { MOST_CARDS, STATES, stateMark } from "roost/matrix";

const MOST_STUCK = 4;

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

function jobs({ jobs, users }) {
  return tile("Jobs", users.length > 0 && counted(users.length, "user"),
    [figure("jobs-running", whole(jobs.running)), " running"],
    meter([["running", jobs.running], ["waiting", jobs.idle], ["held", jobs.held]], jobs.running + jobs.idle + jobs.held),
    [keyed("waiting", "jobs-idle", jobs.idle, "waiting"), keyed("held", "jobs-held", jobs.held, "held")]);
}

function nodes({ nodes, groups, up }) {
  const counts = STATES.map((state) => [state, nodes.filter((node) => node.state === state).length]).filter(([, n]) => n);
  const most = groups.reduce((sum, group) => sum + (group.max ?? group.nodes), 0);
  return tile("Nodes", false,
    [figure("node-count", whole(up ? nodes.length : null)), most >= nodes.length && groups.some((group) => group.elastic) && ` of up to ${whole(most)}`],
    meter(counts, Math.max(most, nodes.length)),
    counts.map(([state, count]) => h("li", {}, stateMark(state), figure(null, whole(count)), ` ${state}`)));
}

function cost({ cost_per_hour: cost, max_cost_per_hour: limit }) {
  return tile("Cost", limit == null ? "no limit set" : `limit ${money(limit)}`,
    [figure("cost", money(cost)), " per hour"],
    meter([["cost", cost]], limit),
    cost != null && [
      limit > 0 && h("li", {}, figure(null, `${whole((100 * cost) / limit)}%`), " of the limit"),
      h("li", {}, figure(null, money(24 * cost)), " a day"),
    ]);
}

export function showTiles(status) {
  show(byId("tiles"), [cores, jobs, nodes, cost].map((draw) => draw(status)));
}

export function showStuck({ shortfall, faults, batches, nodes, jobs, up }) {
  const item = (kind, title, tag, text) => h(`li.${kind}`, {}, h("div", {}, h("b", {}, title), h("span.tag", {}, tag)), h("p", {}, text));
  const held = batches.filter((batch) => batch.held).sort((a, b) => b.held - a.held)[0];
  const missing = nodes.filter((node) => node.state === "missing").map((node) => node.name);
  const worst = [...shortfall].sort((a, b) => b.jobs - a.jobs);
  const items = [
    ...faults.slice(0, MOST_STUCK).map(({ node, daemon, problem, cause }) =>
      item("held", `The ${daemon} of ${node} ${problem}`, null, capital(cause))),
    faults.length > MOST_STUCK && h("li.more", {}, `and ${faults.length - MOST_STUCK} more, which roost doctor lists`),
    ...worst.slice(0, MOST_STUCK).map(({ jobs, cause, detail }) =>
      item("waiting", `${counted(jobs, "job")} not served`, cause.replace(/[-_]/g, " "), capital(detail))),
    worst.length > MOST_STUCK && h("li.more", {}, `and ${worst.length - MOST_STUCK} more, which roost plan lists`),
    jobs.held > 0 && item("held", `${counted(jobs.held, "job")} held`, held && `job ${held.id}`, held && capital(held.hold_reason)),
    missing.length > 0 && item("held", `${counted(missing.length, "host")} missing`, null,
      missing.slice(0, 3).join(", ") + (missing.length > 3 ? ", …" : "")),
  ].filter(Boolean);
  const calm = jobs.idle ? "Nothing. Every waiting job has a node, or one on its way." : "Nothing. No job is waiting.";
  show(byId("stuck"), items.length ? h("ul.stuck", {}, items) : empty(up && jobs.idle != null ? calm : "Not known."));
}

export function showDecisions({ decisions, time, nodes }, all) {
  const when = (then) => (time - then < 43200 ? second(then) : `${day(then)} ${minute(then)}`);
  const shown = all ? decisions : decisions.slice(0, nodes.length > MOST_CARDS ? 5 : 3);
  show(byId("decisions"),
    decisions.length
      ? h("ol.decisions", {}, shown.map((decision) =>
        h("li", { "data-action": decision.action },
          h("div", {}, h("b", {}, decision.summary), h("time", {}, when(decision.time))), h("p", {}, capital(decision.reason)))))
      : empty("None yet."),
    shown.length < decisions.length && h("button.more", { "data-more": "decisions" }, "Show earlier ones"));
}
