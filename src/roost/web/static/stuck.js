// What is stuck: each cause with its jobs, and the command that says more.

import { byId, command, empty, first, h, searchLink, show } from "roost/dom";
import { capital, counted, money, whole } from "roost/format";

const MOST_OF_A_KIND = 4;
const MOST_NAMES = 3;

/** Other causes read well as they are. */
const CAUSES = {
  "no-match": "fits no machine",
  busy: "nodes are full",
  "group-size": "group size limit",
  "max-cpus": "core limit",
  "max-cost-per-hour": "cost limit",
  "max-jobs-running": "job limit",
  "submit-host": "runs on the submit host",
};

const item = (kind, title, tag, ...body) => h(`li.${kind}`, {}, h("div", {}, h("b", {}, title), h("span.tag", {}, tag)), body);
const line = (...text) => h("p", {}, text);

/** `total` counts what `names` are a sample of. */
function some(names, total = names.length) {
  const shown = first(names, MOST_NAMES);
  return [shown.map((name, index) => [index > 0 && ", ", searchLink(name)]), total > shown.length && ", …"];
}

function jobsBehind({ jobs, job_ids: ids, batches }) {
  return ids.length > 0 && [
    line(jobs > 1 ? "Jobs " : "Job ", some(ids, jobs), batches.length > 0 && [" in ", some(batches)]),
    command(`roost why ${ids[0]}`),
  ];
}

/** How near the pool is to the limit, which shows why it binds before it is reached. */
function nearness(cause, { cost_per_hour: cost, max_cost_per_hour: limit, cpus }) {
  if (cause === "max-cpus") return line(`Elastic nodes have ${counted(cpus.elastic, "core")}, and one more node would pass the limit.`);
  return cause === "max-cost-per-hour" && cost != null && limit != null
    && line(`Nodes cost ${money(cost)} per hour, and one more would pass the limit of ${money(limit)}.`);
}

function holds({ held, jobs }) {
  const rest = held.reduce((count, each) => count - each.jobs, jobs.held);
  return [
    ...held.map((each) => item("held", `${counted(each.jobs, "job")} held`, null, line(capital(each.reason)), jobsBehind(each))),
    ...(rest > 0 ? [item("held", `${counted(rest, held.length ? "other job" : "job")} held`, null, command("roost why --all"))] : []),
  ];
}

export function showStuck(status, { more }) {
  const { shortfall, faults, closed, nodes, jobs, up } = status;
  const missing = nodes.filter((node) => node.state === "missing").map((node) => node.name);
  const kinds = [
    faults.map(({ node, daemon, problem, cause }) => item("held", `The ${daemon} of ${node} ${problem}`, null, line(capital(cause)))),
    closed.map(({ node, problem, cause, fix }) =>
      item("held", `${node} ${problem}`, null, line(capital(cause)), line(fix), command(`roost why ${node}`))),
    shortfall.toSorted((a, b) => b.jobs - a.jobs).map((each) =>
      item("waiting", `${counted(each.jobs, "job")} not served`, CAUSES[each.cause] ?? each.cause.replaceAll("-", " "),
        line(capital(each.detail)), nearness(each.cause, status), jobsBehind(each))),
    holds(status),
    missing.length ? [item("held", `${counted(missing.length, "host")} missing`, null, line(some(missing)), command(`roost why ${missing[0]}`))] : [],
  ];
  const shown = kinds.flatMap((items) => (more.stuck ? items : first(items, MOST_OF_A_KIND)));
  const rest = kinds.flat().length - shown.length;
  const calm = jobs.idle ? "Nothing. Every waiting job has a node, or one on its way." : "Nothing. No job is waiting.";
  show(byId("stuck"),
    shown.length ? h("ul.stuck", {}, shown) : empty(up && jobs.idle != null ? calm : "Not known."),
    rest > 0 && h("button.more", { "data-more": "stuck" }, `Show ${whole(rest)} more`));
}
