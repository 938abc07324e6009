// Elements are built from values and never parsed from markup, so users' text cannot become markup.

const SVG_TAGS = new Set(["svg", "path", "line", "text", "circle"]);

export const byId = (id) => document.getElementById(id);

/** `h("td.number", {title}, ...children)`. Children that are null or false are left out. */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length) element.setAttribute("class", classes.join(" "));
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null) set(element, name, value);
  }
  for (const child of children.flat(Infinity)) {
    if (child != null && child !== false && child !== "") element.append(child);
  }
  return element;
}

/** Give `parent` these children, changing only what differs: focus and selected text survive a refresh. */
export function show(parent, ...children) {
  merge(parent, h("div", {}, children));
}

function merge(parent, wanted) {
  const old = [...parent.childNodes];
  const fresh = [...wanted.childNodes];
  fresh.forEach((node, index) => {
    const current = old[index];
    if (!current) parent.append(node);
    else if (current.isEqualNode(node)) return;
    else if (current.nodeName !== node.nodeName || !node.attributes) current.replaceWith(node);
    else {
      for (const name of current.getAttributeNames()) {
        if (!node.hasAttribute(name)) current.removeAttribute(name);
      }
      for (const { name, value } of node.attributes) set(current, name, value);
      merge(current, node);
    }
  });
  old.slice(fresh.length).forEach((node) => node.remove());
}

function set(element, name, value) {
  // The content security policy forbids style attributes, but not the style object.
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

export const empty = (text) => h("p.empty", {}, text);

/** A name that searches for itself, or for `words`. */
export const searchLink = (text, words = text) => h("button.link", { "data-search": words }, text);

/** A command that a click copies. */
export const command = (text) => h("button.command", { "data-copy": text, "aria-label": `Copy ${text}` }, h("code", {}, text));

/** The first `most` items, or all of them where a line about the rest would take the room of the rest. */
export const first = (items, most) => (items.length > most + 1 ? items.slice(0, most) : items);

/** A bar of `[class, amount]` parts out of `whole`. The figures always stand beside it as text. */
export function meter(parts, whole) {
  const width = (amount) => `width:${Math.min(100, (100 * amount) / whole).toFixed(2)}%`;
  const drawn = whole > 0 ? parts.filter(([, amount]) => amount > 0) : [];
  return h("div.meter", { "aria-hidden": true }, drawn.map(([kind, amount]) => h(`i.${kind}`, { style: width(amount) })));
}

/** Columns are `[heading, classes, row => content]`. */
export function table(columns, rows) {
  const cell = (tag, classes) => (classes ? `${tag}.${classes}` : tag);
  return h("table", {},
    h("thead", {}, h("tr", {}, columns.map(([heading, classes]) => h(cell("th", classes), { scope: "col" }, heading)))),
    h("tbody", {}, rows.map((row) => h("tr", {}, columns.map(([, classes, get]) => h(cell("td", classes), {}, get(row)))))),
  );
}
