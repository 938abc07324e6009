// One cell for each node. Its fill is the share of cores in use; its pattern, not only its colour, is its state.

import { byId, empty, h, meter, show } from "roost/dom";
import { capital, counted, gib, money, whole } from "roost/format";

export const STATES = ["busy", "idle", "booting", "queued", "draining", "owner", "closed", "stopping", "missing", "unknown"];
export const MOST_CARDS = 12;
const JOINED = new Set(["busy", "idle", "draining", "owner", "closed"]);
export const LEADING_USERS = 8;
const MOST_CORE_MARKS = 64;
const MOST_STRIPES = 3;

const matrix = byId("matrix");
let cells = [];
let chosen = null;

export const stateMark = (state) => h(`i.cell.${state}`);
export const userMark = (colour) => h("i.swatch", { style: `background:${colour}` });

/** What a node uses is not known while it does not report. */
export const known = (node, amount) => (["missing", "unknown"].includes(node.state) ? null : amount);

export function showMatrix(status, { by, matches, colour }) {
  const parts = sections(status, by);
  cells = parts.flatMap((part) => part.nodes);
  const cards = cells.length <= MOST_CARDS;
  const side = Math.sqrt((matrix.clientWidth * 340) / (cells.length || 1));
  const size = Math.round(Math.max(7, Math.min(36, 0.86 * side)));
  matrix.style.cssText = `--size:${size}px;--gap:${size > 20 ? 4 : 2}px;--across:${across(parts)}`;
  let index = 0;
  const draw = (node) => {
    const shares = by === "user"
      ? node.users.map(([user, cpus]) => [colour(user), cpus])
      : [[node.state === "draining" ? "var(--draining)" : "var(--busy)", node.busy_cpus]];
    const attributes = { id: `cell-${index++}`, role: "option", "aria-label": `${node.name}, ${node.state}, ${usage(node)}` };
    return (cards ? card : cell)(node, shares, attributes, matches(node) ? "" : ".dim");
  };
  show(matrix, parts.map((part) =>
    h("div.section", { role: "group", "aria-label": part.title },
      h("div.caption", { "aria-hidden": true },
        part.user && userMark(colour(part.user)), h("b", {}, part.title), h("span", {}, summary(part, status))),
      h(cards ? "div.cards" : "div.cells", {}, part.nodes.map(draw)),
    )));
  matrix.hidden = !cells.length;
  show(byId("no-nodes"), !cells.length && empty(noNodes(status)));
  show(byId("legend"), !cards && [
    STATES.filter((state) => cells.some((node) => node.state === state)).map((state) => h("li", {}, stateMark(state), state)),
    h("li.hint", {}, "A cell is a node, and fills as its cores are taken."),
  ]);
  choose(chosen);
}

/** As many cards to a row as leave no row nearly empty. */
function across(parts) {
  const most = Math.max(3, ...parts.map((part) => part.nodes.length));
  const fitting = Math.max(1, Math.floor(matrix.clientWidth / 230));
  return most === 4 && parts.length === 1 ? Math.min(2, fitting) : Math.ceil(most / Math.ceil(most / fitting));
}

function noNodes(status) {
  if (!status.up) return "The nodes are not known while HTCondor does not answer.";
  return status.groups.some((group) => group.elastic) ? "No nodes. They start when jobs wait." : "No nodes have joined.";
}

const usage = (node) => known(node, `${whole(node.busy_cpus)} of ${counted(node.cpus, "core")} busy`) ?? "use not known";

function summary({ nodes, user }, { users }) {
  const count = counted(nodes.length, "node");
  if (user) return `${counted(users.find(({ name }) => name === user).cpus, "core")} in all · main user of ${count}`;
  const sum = (key) => nodes.reduce((total, node) => total + (JOINED.has(node.state) ? node[key] : 0), 0);
  return sum("cpus") ? `${count} · ${usage({ busy_cpus: sum("busy_cpus"), cpus: sum("cpus") })}` : count;
}

function sections(status, by) {
  const leading = status.users.filter((user) => user.cpus > 0).slice(0, LEADING_USERS).map((user) => user.name);
  const [order, keyOf, titleOf] = {
    group: [status.groups.map((group) => group.name), (node) => node.group, (key) => key ?? "No group"],
    state: [STATES, (node) => node.state, capital],
    // A node stands with the user who holds most of it. True and false cannot be users' names.
    user: [
      [...leading, true, false],
      ({ users }) => users.length > 0 && (leading.includes(users[0][0]) ? users[0][0] : true),
      (key) => (key === true ? "Other users" : key || "No jobs"),
    ],
  }[by];
  const members = new Map(order.map((key) => [key, []]));
  for (const node of status.nodes) {
    const key = keyOf(node);
    if (!members.has(key)) members.set(key, []);
    members.get(key).push(node);
  }
  const share = (node) => (by === "user" ? node.users[0]?.[1] ?? 0 : node.busy_cpus) / (node.cpus || 1);
  const fullestFirst = (a, b) => STATES.indexOf(a.state) - STATES.indexOf(b.state) || share(b) - share(a);
  return [...members].filter(([, nodes]) => nodes.length).map(([key, nodes]) => ({
    title: titleOf(key),
    user: by === "user" && typeof key === "string" && key,
    nodes: status.nodes.length > MOST_CARDS ? nodes.sort(fullestFirst) : nodes,
  }));
}

function gradient(direction, shares, cpus) {
  let used = 0;
  // One core of many still shows.
  const stop = (amount) => Math.max(12, Math.round((100 * (used += amount)) / (cpus || 1)));
  const stops = shares.map(([colour, amount]) => `${colour} 0 ${stop(amount)}%`);
  return used ? `--fill:linear-gradient(to ${direction},${stops},transparent 0)` : null;
}

function cell(node, shares, attributes, dim) {
  // Thinner stripes could not be told apart.
  const rest = shares.slice(MOST_STRIPES).reduce((sum, [, cpus]) => sum + cpus, 0);
  const stripes = rest ? [...shares.slice(0, MOST_STRIPES), ["var(--user-other)", rest]] : shares;
  return h(`i.cell.${node.state}${dim}`, { ...attributes, style: gradient("top", stripes, node.cpus) });
}

function card(node, shares, attributes, dim) {
  const colours = shares.flatMap(([colour, cpus]) => Array.from({ length: Math.min(cpus, MOST_CORE_MARKS) }, () => colour));
  const cores = node.cpus > MOST_CORE_MARKS
    ? [h("i", { style: gradient("right", shares, node.cpus) })]
    : Array.from({ length: node.cpus }, (_, core) => h("i", { style: colours[core] && `background:${colours[core]}` }));
  const columns = Math.ceil(cores.length / Math.ceil(cores.length / 16)) || 1;
  return h(`div.node.${node.state}${dim}`, attributes,
    h("div.name", {}, h("b", {}, node.name), h("span", {}, stateMark(node.state), node.state)),
    h("div.cores", { style: `--columns:${columns}` }, cores),
    h("div.facts", {}, h("span", {}, usage(node)), h("span", {}, node.users.map(([user]) => user).join(", ") || node.machine)),
  );
}

function details(node) {
  const row = (label, used, total, format, unit = "") => total > 0 && [
    h("dt", {}, label), h("dd", {}, meter([["busy", used]], total)), h("dd", {}, `${format(known(node, used))} of ${format(total)}${unit}`),
  ];
  const price = node.cost_per_hour > 0 && `${money(node.cost_per_hour)} per hour`;
  return [
    h("div.name", {}, h("b", {}, node.name), h("span", {}, stateMark(node.state), node.state)),
    h("p", {}, [node.group, node.machine, node.zone].filter(Boolean).join(" · ")),
    h("dl", {},
      row("Cores", node.busy_cpus, node.cpus, whole),
      row("Memory", node.busy_memory_mib, node.memory_mib, gib, " GiB"),
      row("GPUs", node.busy_gpus, node.gpus, whole)),
    node.users.length > 0 && h("p", {}, node.users.map(([user, cpus]) => `${user} (${cpus})`).join(", ")),
    [price, node.note].filter(Boolean).map((text) => h("p", {}, text)),
  ];
}

function choose(name) {
  const index = cells.findIndex((node) => node.name === name);
  const tip = byId("tip");
  matrix.querySelector("[aria-selected]")?.removeAttribute("aria-selected");
  matrix.removeAttribute("aria-activedescendant");
  chosen = name;
  tip.hidden = index < 0;
  if (tip.hidden) return;
  const element = byId(`cell-${index}`);
  element.setAttribute("aria-selected", true);
  matrix.setAttribute("aria-activedescendant", element.id);
  show(tip, details(cells[index]));
  const left = element.offsetLeft + element.offsetWidth / 2 - tip.offsetWidth / 2;
  const room = tip.offsetParent.clientWidth - tip.offsetWidth - 8;
  tip.style.cssText = `left:${Math.max(8, Math.min(room, left))}px;top:${element.offsetTop + element.offsetHeight + 8}px`;
}

/** The nearest cell in the next row, up or down. */
function acrossRows(index, direction) {
  const from = byId(`cell-${index}`);
  const distance = (element) => Math.abs(element.offsetLeft - from.offsetLeft);
  let best = null;
  for (let next = index + direction, element; (element = byId(`cell-${next}`)); next += direction) {
    if (element.offsetTop === from.offsetTop) continue;
    if (best && element.offsetTop !== best.offsetTop) break;
    if (!best || distance(element) < distance(best)) best = element;
  }
  return indexOf(best ?? from);
}

const indexOf = (element) => Number(element.id.replace("cell-", ""));

matrix.addEventListener("keydown", (event) => {
  const at = cells.findIndex((node) => node.name === chosen);
  const move = {
    ArrowLeft: () => at - 1, ArrowRight: () => at + 1, Home: () => 0, End: () => cells.length - 1,
    ArrowUp: () => acrossRows(at, -1), ArrowDown: () => acrossRows(at, 1),
  }[event.key];
  if (event.key === "Escape") choose(null);
  if (!move) return;
  event.preventDefault();
  const next = at < 0 ? 0 : Math.max(0, Math.min(cells.length - 1, move()));
  choose(cells[next].name);
  byId(`cell-${next}`).scrollIntoView({ block: "nearest" });
});
matrix.addEventListener("pointerover", (event) => {
  const element = event.target.closest("[role=option]");
  if (element) choose(cells[indexOf(element)].name);
});
matrix.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && choose(null));
matrix.addEventListener("focus", () => choose(chosen ?? cells[0].name));
matrix.addEventListener("blur", () => choose(null));
