// Changes that are not saved yet. Each keystroke goes to the browser's storage, and stays until the server confirms it.
//
// A draft is {document, page, name, version, edits, picks}. `error` is added if its save failed.
// An edit is {key, block, row, column, box, was, text, spans}. One that adds text has no block, and may have a `doubt`.

import { idOf } from "./api.js";

export class Drafts {
  onChange = () => {};
  #unstored = new Map();

  constructor(archive) {
    this.prefix = `draft 1 ${archive} `;
    addEventListener("beforeunload", (event) => this.#unstored.size && event.preventDefault());
  }

  keyOf(page) {
    return this.prefix + idOf(page);
  }

  get(page) {
    return this.#read(this.keyOf(page));
  }

  all() {
    const keys = new Set([...Object.keys(localStorage), ...this.#unstored.keys()]);
    return [...keys].filter((key) => key.startsWith(this.prefix)).map((key) => this.#read(key));
  }

  put(draft) {
    const [key, text] = [this.keyOf(draft), JSON.stringify(draft)];
    try {
      localStorage.setItem(key, text);
      this.#unstored.delete(key);
    } catch {
      this.#unstored.set(key, text);
      say("The browser's storage is full, so this change would not survive a reload. Save the page.", true);
    }
    this.onChange();
  }

  remove(page) {
    localStorage.removeItem(this.keyOf(page));
    this.#unstored.delete(this.keyOf(page));
    this.onChange();
  }

  #read(key) {
    return JSON.parse(this.#unstored.get(key) ?? localStorage.getItem(key));
  }
}

const words = (text) => text.trim().split(/\s+/).join(" ");

// Moves a draft onto a page that has changed since it was begun. An edit whose text has changed meanwhile, or whose
// block is gone, gets `theirs`, and the person must then choose.
export function rebased(draft, version, units) {
  const taken = new Set();
  const edits = draft.edits.flatMap(({ doubt, ...edit }) => {
    const free = units.filter((unit) => !taken.has(unit));
    if (!edit.block) {
      const isSaved = free.some((one) => words(one.text) === words(edit.text) && (!edit.box || isAt(one, edit.box)));
      const other = edit.box && free.find((one) => one.isEdited && isAt(one, edit.box));
      return isSaved ? [] : [{ ...edit, ...(other && { theirs: other.text }) }];
    }
    const unit = counterpart(edit, free);
    if (!unit)
      return edit.text
        ? [{ key: `was ${edit.key} ${draft.version}`, box: edit.box, was: "", text: edit.text, theirs: "" }]
        : [];
    taken.add(unit);
    if (words(unit.text) === words(edit.text)) return []; // Its save arrived after all.
    const { block, row, column, box, text } = unit;
    const isInConflict = text !== edit.was || edit.theirs !== undefined;
    const moved = { key: units.indexOf(unit), block, row, column, box, was: text, text: edit.text, spans: [] };
    return [{ ...moved, ...(isInConflict && { theirs: text }) }];
  });
  return { ...draft, version, edits, picks: {}, error: undefined };
}

function counterpart(edit, units) {
  const alike = units.filter((unit) => unit.row === edit.row && unit.column === edit.column);
  const exact = alike.filter((unit) => `${unit.box}` === `${edit.box}`);
  const near = exact.length || !edit.box ? exact : alike.filter((unit) => isAt(unit, edit.box));
  const same = near.filter((unit) => unit.text === edit.was);
  const hasItsNumber = (unit) => unit.block === edit.block;
  // Repeated blocks have the same box and text, so only their numbers tell them apart.
  if (edit.box) return near.find(hasItsNumber) ?? same[0] ?? near[0];
  return same.find(hasItsNumber) ?? same[0] ?? near.find(hasItsNumber);
}

// Whether most of the smaller box is in the other.
function isAt({ box: one }, other) {
  if (!one) return false;
  const area = ([x0, y0, x1, y1]) => Math.max(0, x1 - x0) * Math.max(0, y1 - y0);
  const shared = one.map((edge, index) => (index < 2 ? Math.max : Math.min)(edge, other[index]));
  return `${one}` === `${other}` || area(shared) > 0.5 * Math.min(area(one), area(other));
}
