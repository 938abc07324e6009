// Users, jobs, groups, quota and the list of nodes.

import { byId, empty, first, h, meter, searchLink, show, table } from "roost/dom";
import { counted, decimal, gib, money, whole } from "roost/format";
import { known, stateMark, userMark } from "roost/matrix";
import { TO_COME } from "roost/summary";

const FIRST_ROWS = 8;
const MORE_ROWS = 200;

const count = (value) => (value === 0 ? h("span.zero", {}, "0") : whole(value));
const waiting = ({ idle, to_come: toCome }) => [count(idle), toCome > 0 && h("small", { title: TO_COME }, `+${whole(toCome)} to come`)];
const used = (kind, amount, total, format = whole) =>
  h("div.used", {}, h("span", {}, format(amount), h("span.of", {}, ` / ${format(total)}`)), meter([[kind, amount]], total));

function list(id, columns, rows, view, nothing) {
  const shown = first(rows, FIRST_ROWS + MORE_ROWS * (view.more[id] ?? 0));
  const rest = rows.length - shown.length;
  show(byId(id),
    rows.length ? table(columns.filter(Boolean), shown) : empty(nothing),
    rest > 0 && h("button.more", { "data-more": id }, rest > MORE_ROWS ? `Show ${MORE_ROWS} more of ${whole(rest)}` : `Show ${rest} more`));
}

export function showTables(status, view) {
  const priced = status.cost_per_hour > 0;
  const none = (text) => (status.up ? text : "Not known.");
  list("users", [
    ["User", "name", (user) => [userMark(view.colour(user.name)), searchLink(user.name)]],
    ["Running", "number", (user) => count(user.running)],
    ["Waiting", "number", waiting],
    ["Held", "number.extra", (user) => count(user.held)],
    ["Cores", "number.extra", (user) => count(user.cpus)],
    [h("abbr", { title: "Effective priority. The user with the lowest is served first." }, "Priority"), "number", (user) => whole(user.priority)],
  ], status.users, view, noJobs(status));

  list("batches", [
    ["Job", "text", describe],
    ["Running", "number", (batch) => count(batch.running)],
    ["Waiting", "number", waiting],
    ["Held", "number", (batch) => count(batch.held)],
  ], view.found?.batches ?? status.batches, view, status.batches.length ? "No job matches the search." : noJobs(status));

  list("groups", [
    ["Group", "name", (group) => [searchLink(group.name), group.override && h("span.tag", {}, group.override)]],
    ["Nodes", "number", (group) => (group.max == null ? whole(group.nodes) : used("closed", group.nodes, group.max))],
    ["Busy cores", "number", (group) => (status.up ? used("busy", group.busy_cpus, group.cpus) : whole(null))],
    priced && ["Per hour", "number.extra", (group) => money(group.cost_per_hour)],
  ], status.groups, view, "No group runs jobs.");

  list("quota", [
    ["Ceiling", "text", (quota) => [quota.metric, " ", h("span.of", {}, quota.region)]],
    ["Used", "number", (quota) => used(quota.used >= 0.9 * quota.limit ? "waiting" : "closed", quota.used, quota.limit, quota.format ?? decimal)],
  ], ceilings(status), view, "No limit is set, and no provider reports a quota.");

  showNodes(status, view, priced, none);
}

function describe({ id, name, user, command, queue, held, holds }) {
  const others = holds.reduce((rest, { jobs }) => rest - jobs, held);
  return [
    h("div.job", {},
      h("code", { title: `${command}, in the queue of ${queue}` }, command.split("/").at(-1)),
      h("small", {}, searchLink(id, name ? id : id.split(".")[0]), ` · ${user}`, name && [" · ", searchLink(name)])),
    holds.map(({ jobs, reason }) => h("small.problem", {}, jobs < held && `${whole(jobs)} held: `, reason)),
    others > 0 && h("small.problem", {}, `${whole(others)} held for other reasons`),
  ];
}

function noJobs({ jobs }) {
  if (jobs.idle == null) return "Not known.";
  return jobs.idle + jobs.running + jobs.held ? "Not read yet." : "The queue is empty.";
}

function ceilings({ cpus, cost_per_hour, max_cost_per_hour, budgets, quota }) {
  return [
    { metric: "max_cpus", region: "pool file", used: cpus.elastic, limit: cpus.limit },
    { metric: "max_cost_per_hour", region: "pool file", used: cost_per_hour, limit: max_cost_per_hour, format: money },
    ...budgets.map(({ period, spent, limit }) => ({ metric: `max_cost_per_${period}`, region: "pool file", used: spent, limit, format: money })),
    ...quota,
  ].filter(({ limit }) => limit != null);
}

function showNodes({ nodes, gpus }, view, priced, none) {
  const found = nodes.filter(view.matches);
  for (const output of document.querySelectorAll(".search output")) {
    show(output, view.search.trim() && (view.found ? `${whole(found.length)} of ${counted(nodes.length, "node")}` : "no answer"));
  }
  list("nodes", [
    ["Node", "text", (node) => [h("code", {}, node.name), node.note && h("small", {}, node.note)]],
    ["State", "", (node) => h("span.state", {}, stateMark(node.state), node.state)],
    ["Group", "extra", (node) => node.group],
    ["Machine", "extra", (node) => [node.machine, " ", h("span.of", {}, node.zone)]],
    ["Users", "text.extra", (node) => node.users.map(([user]) => user).join(", ")],
    ["Cores", "number", (node) => used("busy", known(node, node.busy_cpus), node.cpus)],
    ["Memory, GiB", "number.extra", (node) => used("busy", known(node, node.busy_memory_mib), node.memory_mib, gib)],
    gpus.total > 0 && ["GPUs", "number.extra", (node) => node.gpus > 0 && used("busy", known(node, node.busy_gpus), node.gpus)],
    priced && ["Per hour", "number.extra", (node) => money(node.cost_per_hour)],
  ], found, view, nodes.length ? "No node matches the search." : none("No nodes."));
}
