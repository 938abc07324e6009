// The live page: keeps what the viewer chose, fetches each new picture, and says when it is old.

import { showCharts } from "roost/charts";
import { byId, h, show } from "roost/dom";
import { capital, second, span } from "roost/format";
import { LEADING_USERS, showMatrix } from "roost/matrix";
import { showStuck } from "roost/stuck";
import { showDecisions, showFound, showTiles } from "roost/summary";
import { showTables } from "roost/tables";
import "roost/taps";

const RANGES = { hour: 3600, day: 86400, month: 30 * 86400 };
const SHORTEST_RANGE = 60;
const POLL_MS = 2000;
const PATIENCE_MS = 8000;
const FIRST_CHOICES = { by: "group", range: "hour", search: "" };

/** `found` is the controller's answer to `search`, and null while there is none. */
const view = { ...FIRST_CHOICES, found: null, more: {}, colour, matches };
const colours = new Map();
let page = JSON.parse(byId("data").textContent);
let status = unpack(page);
let failure = null;
let version = null;
// Ages come from the server and a steady clock: the viewer's own may be wrong.
let heard = { age: Number(document.body.dataset.age), at: performance.now() };

function unpack({ status, kinds, names, nodes }) {
  if (!status) return null;
  const pairs = (flat) => Array.from({ length: flat.length / 2 }, (_, index) => [names[flat[2 * index]], flat[2 * index + 1]]);
  const unpacked = nodes.map(([name, kind, busy_cpus, busy_memory_mib, busy_gpus, users]) => {
    const [group, machine, zone, state, cpus, memory_mib, gpus, cost_per_hour, note] = kinds[kind];
    return { name, group, machine, zone, state, cpus, memory_mib, gpus, cost_per_hour, note, busy_cpus, busy_memory_mib, busy_gpus, users: pairs(users) };
  });
  return { ...status, nodes: unpacked };
}

/** The largest users get a colour, and keep it for as long as they stay among the largest. */
function assignColours() {
  const leading = status.users.slice(0, LEADING_USERS).map((user) => user.name);
  for (const name of colours.keys()) if (!leading.includes(name)) colours.delete(name);
  const spare = [...Array(LEADING_USERS).keys()].filter((index) => ![...colours.values()].includes(index));
  for (const name of leading) if (!colours.has(name)) colours.set(name, spare.shift());
}

function colour(user) {
  return `var(--user-${colours.get(user) ?? "other"})`;
}

function matches(node) {
  return view.found?.nodes.has(node.name) ?? true;
}

function request(route, headers = {}) {
  // Without the origin, a name and password in the page's own address would make fetch refuse.
  const address = new URL(route, location.origin + location.pathname);
  return fetch(address, { headers, cache: "no-store", signal: AbortSignal.timeout(PATIENCE_MS) });
}

/** The controller does the search, as the page has no room for every job. */
async function searchAndDraw() {
  const asked = view.search;
  const found = !asked.trim() ? null : await request(`search.json?${new URLSearchParams({ for: asked })}`)
    .then((reply) => reply.json())
    .then((answer) => ({ ...answer, nodes: new Set(answer.nodes) }), () => null);
  if (asked !== view.search) return;
  view.found = found;
  draw();
}

function draw() {
  showFreshness();
  document.querySelector("main").hidden = !status;
  if (!status) return;
  assignColours();
  showTiles(status);
  showMatrix(status, view);
  showFound(view);
  showStuck(status, view);
  showDecisions(status, view.more.decisions);
  showTables(status, view);
  const history = page.history[view.range];
  // A young pool fills the chart with what there is.
  const first = Math.min(history.rows[0]?.[0] ?? Infinity, status.time - Math.max(SHORTEST_RANGE, 12 * history.step));
  const from = Math.max(first, status.time - RANGES[view.range]);
  showCharts(history, { from, to: status.time, limit: status.max_cost_per_hour, now: page.now });
}

function showFreshness() {
  const age = heard.age + (performance.now() - heard.at) / 1000;
  const stale = failure != null || (status != null && age > page.stale_after);
  const banner = (kind, title, text) => h(`p.banner.${kind}`, {}, h("b", {}, title), " ", text);
  const cause = failure ?? "The controller has not finished a look at the pool since then.";
  show(byId("banners"),
    stale && banner("stale", status ? `Out of date: this is the pool at ${second(status.time)}.` : "No data.", cause),
    !status && !stale && banner("note", "Starting.", "The controller is taking its first look at the pool."),
    status?.unavailable.map(({ source, reason }) => banner("source", `${capital(source)} is unavailable.`, capital(reason))),
    status?.up && status.hold.length > 0 && banner("note", "The controller is holding back.", status.hold.map(capital).join(". ")));
  const state = stale ? "stale" : !status ? "starting" : status.unavailable.length ? "partial" : "live";
  document.body.dataset.state = state;
  show(byId("freshness"), h("b", {}, capital(state)), status && h("span", {}, `updated ${span(age)} ago`));
}

async function refusal(reply) {
  const said = reply.headers.get("Content-Type")?.startsWith("text/plain") ? await reply.text() : "";
  return `The controller answers with error ${reply.status}. ${said}`.trim();
}

async function refresh() {
  try {
    const reply = await request("page.json", version ? { "If-None-Match": version } : {});
    if (reply.ok) {
      const fresh = await reply.json();
      if (fresh.program !== page.program) return location.reload();
      [page, status, version] = [fresh, unpack(fresh), reply.headers.get("ETag")];
    }
    failure = reply.ok || reply.status === 304 ? null : await refusal(reply);
    if (!failure) heard = { age: Number(reply.headers.get("Roost-Age")), at: performance.now() };
    if (reply.ok) searchAndDraw();
  } catch {
    failure = "The controller does not answer. This page keeps trying.";
  }
}

async function poll() {
  if (!document.hidden) await refresh();
  showFreshness();
  setTimeout(poll, POLL_MS);
}

/** The choices live in the address, so that a link or a wall display keeps them. */
function choose(choices) {
  for (const [name, value] of Object.entries(choices)) {
    for (const input of document.getElementsByName(name)) {
      if (input.type === "search") view.search = input.value = value;
      else if (input.value === value) [view[name], input.checked] = [value, true];
    }
  }
  const { by, range, search } = view;
  const chosen = Object.keys(FIRST_CHOICES).some((name) => view[name] !== FIRST_CHOICES[name]);
  if (chosen || location.hash) history.replaceState(null, "", `#${new URLSearchParams({ by, range, ...(search && { search }) })}`);
  if ("search" in choices) searchAndDraw();
  else draw();
}

/** What a link leaves out is as on a first visit, whatever was chosen before. */
const chooseFromAddress = () => choose({ ...FIRST_CHOICES, ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))) });

addEventListener("input", ({ target }) => choose({ [target.name]: target.value }));
addEventListener("click", ({ target: { dataset } }) => {
  if (dataset.search) choose({ search: view.search === dataset.search ? "" : dataset.search });
  if (dataset.more) {
    view.more[dataset.more] = 1 + (view.more[dataset.more] ?? 0);
    draw();
  }
});
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.type === "search") return;
  event.preventDefault();
  document.querySelector("[type=search]").focus();
});
addEventListener("hashchange", chooseFromAddress);
addEventListener("resize", draw);
addEventListener("visibilitychange", () => document.hidden || refresh());

chooseFromAddress();
setTimeout(poll, POLL_MS);
setInterval(showFreshness, 1000);
