// What a tap or click does beyond searching: it copies a command, or shows what hovering would.

import { byId, show } from "roost/dom";

const COPIED_MS = 2000;
let timer = null;

function note(text, ms) {
  clearTimeout(timer);
  show(byId("note"), text);
  byId("note").hidden = !text;
  if (ms) timer = setTimeout(note, ms);
}

async function copy(element) {
  try {
    await navigator.clipboard.writeText(element.dataset.copy);
    note(`Copied: ${element.dataset.copy}`, COPIED_MS);
  } catch {
    // Browsers keep the clipboard from pages that come over plain HTTP from another machine.
    getSelection().selectAllChildren(element);
  }
}

addEventListener("pointerup", ({ target, pointerType }) => pointerType !== "mouse" && note(target.closest("[title]")?.title));
addEventListener("click", ({ target }) => target.closest("[data-copy]") && copy(target.closest("[data-copy]")));
