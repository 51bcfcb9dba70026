// Editing the page in the viewer. Every change goes into the page's draft, and the text pane is drawn from that.

import { rebased } from "./drafts.js";
import { movedSpans, withReading } from "./spans.js";

export class Editor {
  onChange = () => {};
  #undo = [];
  #field = null;
  #drawn = new Set();

  constructor(viewer, shown, drafts) {
    Object.assign(this, { viewer, shown, drafts });
    viewer.units.forEach((unit, index) => (unit.key = index));
    this.#load();
    viewer.spansOf = (doubt) => this.#spansOf(doubt);
    viewer.onDoubt = (doubt) => this.#offerChoices(doubt);
    this.#draw();
    const { signal, text, scan } = viewer;
    const onDoubleClick = ({ target }) => target.matches("textarea") || this.edit(viewer.unitOf(target));
    text.addEventListener("dblclick", onDoubleClick, { signal });
    scan.sheet.addEventListener("dblclick", (event) => this.#editAt(scan.pointAt(event.clientX, event.clientY)), {
      signal,
    });
    addEventListener("storage", ({ key }) => key === drafts.keyOf(shown) && this.#takeFromOtherTab(), { signal });
  }

  get conflicts() {
    return this.draft.edits.filter((edit) => edit.theirs !== undefined);
  }

  // The disagreements that were neither picked nor edited.
  get undecided() {
    const isAsRead = (doubt) => {
      if (!doubt.spans.length) return !this.draft.edits.some((edit) => `${edit.box}` === `${doubt.box}`);
      const [index, start, end] = this.#spansOf(doubt)[0] ?? [];
      const { units } = this.viewer;
      return (
        index !== undefined &&
        this.#textOf(units[index]).slice(start, end) === units[index].text.slice(...doubt.spans[0].slice(1))
      );
    };
    return this.viewer.doubts.filter((one, number) => one.canPick && !(number in this.draft.picks) && isAsRead(one));
  }

  // The draft as the server takes it. Text is added last and from the end, since it renumbers the blocks after it.
  get changes() {
    const { viewer, draft } = this;
    const changes = draft.edits
      .filter((edit) => edit.block)
      .map(({ block, row, column, text }) => ({ action: row ? "cell" : "replace", block, row, column, text }));
    let next = viewer.units.findLast((unit) => unit.block)?.block + 1 || 1;
    for (const unit of [...viewer.text.querySelectorAll("article")].map((one) => viewer.unitOf(one)).reverse()) {
      const added = !unit.block && this.#editOf(unit);
      if (added) changes.push({ action: "add", block: next, text: added.text, bbox: added.box ?? undefined });
      next = unit.block ?? next;
    }
    return changes.length ? changes : [{ action: "accept" }];
  }

  unitOf(edit) {
    return this.viewer.units.find((unit) => unit.key === edit.key);
  }

  // `share` is how far through the text the caret goes. By default the doubtful words are selected.
  edit(unit, share = unit && this.viewer.shareOfCaret(unit)) {
    if (!unit) return say("Select a block or a cell first: click it, or press n.");
    const { viewer } = this;
    if (unit.hasCells && this.draft.edits.some((edit) => edit.row && edit.block === unit.block)) {
      return say("Save or undo the changes to this table's cells first.", true);
    }
    this.finish();
    const doubt = viewer.unit === unit ? viewer.doubt : null;
    const span = doubt && this.#spansOf(doubt).find(([index]) => viewer.units[index] === unit);
    const text = this.#textOf(unit);
    const caret = Math.round(share * text.length);
    const field = element("textarea", { value: text, rows: 1, dir: "auto", spellcheck: false, ariaLabel: "Text" });
    this.#remember();
    viewer.select(unit, doubt);
    this.#takeOver(unit).replaceChildren(field);
    this.#field = field;
    const grow = () => (field.style.minHeight = `${field.scrollHeight + 4}px`);
    const follow = () => {
      const before = printedLength(field.value.slice(0, field.selectionStart + 1));
      viewer.showLine(unit, before / (printedLength(field.value) || 1));
    };
    field.addEventListener("input", () => {
      const spans = movedSpans(this.#spansIn(unit), this.#textOf(unit), field.value, viewer.doubts.indexOf(doubt));
      this.#setText(unit, field.value, spans);
      grow();
    });
    field.addEventListener("selectionchange", follow);
    field.addEventListener("keydown", (event) => this.#keyInField(event, unit));
    field.addEventListener("blur", () => document.hasFocus() && this.finish());
    grow();
    field.setSelectionRange(...(span ? span.slice(1) : [caret, caret]));
    field.focus();
  }

  finish() {
    if (!this.#field) return;
    this.#field = null;
    if (this.#undo.at(-1) === JSON.stringify(this.draft)) this.#undo.pop();
    this.#draw();
  }

  pick(choice) {
    const { viewer, draft } = this;
    const { doubt } = viewer;
    if (!doubt?.readings) return say("Press d to go to a place where the two readers differ.");
    const [number, span, reading] = [viewer.doubts.indexOf(doubt), this.#spansOf(doubt)[0], doubt.readings[choice]];
    if (!doubt.canPick || (doubt.spans.length && !span))
      return say("This cannot be picked. Edit the text with e.", true);
    this.#remember();
    draft.picks[number] = choice;
    if (span) this.#replace(number, choice ? reading : null);
    else {
      draft.edits = draft.edits.filter((edit) => edit.doubt !== number);
      if (reading)
        draft.edits.push({
          key: `doubt ${number} ${draft.version}`,
          doubt: number,
          box: doubt.box,
          was: "",
          text: reading,
        });
    }
    this.#store();
    this.#draw();
    const next = viewer.doubts.slice(number + 1).find((one) => !one.isMinor) ?? this.undecided[0];
    if (next) viewer.goToDoubt(next);
    else say("That was the last doubt. Press a to save the page.");
  }

  remove() {
    const { unit } = this.viewer;
    if (!unit) return say("Select a block or a cell first: click it, or press n.");
    this.#remember();
    if (unit.hasCells) this.draft.edits = this.draft.edits.filter((edit) => edit.block !== unit.block);
    this.viewer.stepUnit(1);
    this.#setText(unit, "", []);
    this.#draw();
  }

  // Text is added at the doubt if no block is there. Otherwise the person draws its box.
  startAdding() {
    const { doubt, scan, size } = this.viewer;
    if (doubt && !doubt.spans.length && !doubt.blocks.length) return this.#add(doubt.box);
    if (!size || scan.onDraw) return this.#add(null);
    say("Drag a box around the missed text on the scan. Or press t again to add it at the end, or Esc to cancel.");
    scan.pane.classList.add("drawing");
    scan.onDraw = (box) => box && this.#add(box);
  }

  stopAdding() {
    this.viewer.scan.pane.classList.remove("drawing");
    this.viewer.scan.onDraw = null;
    say("");
  }

  // After a reload the steps are forgotten, so the edits are then taken back one by one.
  undo() {
    const { draft } = this;
    if (!this.#undo.length && !draft.edits.length) return say("There is nothing to undo on this page.");
    const before = this.#undo.length
      ? JSON.parse(this.#undo.pop())
      : { ...draft, edits: draft.edits.slice(0, -1), picks: {} };
    const changed = draft.edits.find(
      (edit) => !before.edits.some((one) => one.key === edit.key && one.text === edit.text),
    );
    this.draft = before;
    this.#store();
    this.#draw();
    if (changed?.block && this.unitOf(changed) !== this.viewer.unit) this.viewer.goToUnit(this.unitOf(changed));
  }

  #load() {
    const { document, page, name, version } = this.shown;
    const stored = this.drafts.get(this.shown);
    this.wasRebased = Boolean(stored) && stored.version !== version;
    const units = this.viewer.units.filter((unit) => unit.block);
    this.draft = this.wasRebased ? rebased(stored, version, units) : stored;
    this.draft ??= { document, page, name, version, edits: [], picks: {} };
    // From here on it is an ordinary draft again.
    this.error = this.draft.error;
    Object.assign(this.draft, { error: undefined, isSent: undefined });
    if (stored) this.#store();
  }

  #takeFromOtherTab() {
    const stored = this.drafts.get(this.shown);
    if (stored && stored.version !== this.draft.version) return;
    this.draft = stored ?? { ...this.draft, edits: [], picks: {} };
    this.#field = null;
    this.#draw();
  }

  #editOf(unit) {
    return this.draft.edits.find((edit) => edit.key === unit.key);
  }

  #textOf(unit) {
    return this.#editOf(unit)?.text ?? unit.text;
  }

  #spansIn(unit) {
    const own = (doubt, number) =>
      doubt.spans.filter(([index]) => index === unit.key).map(([, ...at]) => [number, ...at]);
    return this.#editOf(unit)?.spans ?? this.viewer.doubts.flatMap(own);
  }

  #spansOf(doubt) {
    const { doubts, units } = this.viewer;
    return [...new Set(doubt.spans.map(([index]) => index))].flatMap((index) => {
      const isHidden = !units[index].element.isConnected; // It is a cell of a table that was edited as a whole.
      const spans = isHidden ? [] : this.#spansIn(units[index]).filter(([number]) => doubts[number] === doubt);
      return spans.map(([, ...at]) => [index, ...at]);
    });
  }

  // Without a reading, the machine's own text comes back.
  #replace(number, reading) {
    const [index, start, end] = this.viewer.doubts[number].spans[0];
    const unit = this.viewer.units[index];
    const was = [unit.text.slice(0, start), unit.text.slice(start, end), unit.text.slice(end)];
    this.#setText(unit, ...withReading(this.#textOf(unit), this.#spansIn(unit), number, reading ?? was[1], was));
  }

  #setText(unit, text, spans) {
    const { key, block, row, column, box } = unit;
    const edit = { ...this.#editOf(unit), key, block, row, column, box, was: unit.text, text, spans };
    this.draft.edits = this.draft.edits.filter((one) => one.key !== key);
    if (block ? text !== unit.text : text.trim()) this.draft.edits.push(edit);
    this.#store();
  }

  #add(box) {
    this.stopAdding();
    this.edit(this.#newUnit({ key: `added ${Date.now()}`, box }), 0);
  }

  #newUnit({ key, box }) {
    const { units, text, scan } = this.viewer;
    const unit = { key, box, text: "", element: element("article", { dir: "auto" }), rect: scan.addBox(box, "edited") };
    const blocks = units.filter((one) => box && one.box && !one.row && one.element.isConnected);
    const above = blocks.filter((one) => one.box[1] <= box[1]);
    const nearest = least(
      above,
      (one) => verticalGap(one.box, box[1]) + 3 * horizontalGap(one.box, (box[0] + box[2]) / 2),
    );
    if (nearest) nearest.element.after(unit.element);
    else if (blocks.length) text.prepend(unit.element);
    else text.append(unit.element);
    unit.element.dataset.unit = units.push(unit) - 1;
    return unit;
  }

  #editAt(point) {
    const unit = this.viewer.unitAt(point);
    if (unit) this.edit(unit, this.viewer.shareAt(unit, point));
  }

  #keyInField(event, unit) {
    if (event.isComposing) return;
    const isEnd = event.key === "Escape" || (event.key === "Enter" && (unit.row || event.ctrlKey || event.metaKey));
    if (!isEnd && event.key !== "Tab") return;
    event.preventDefault();
    event.stopPropagation();
    if (!isEnd && unit.hasCells) return document.execCommand("insertText", false, "\t");
    this.finish();
    if (isEnd) return;
    this.viewer.stepUnit(event.shiftKey ? -1 : 1);
    if (this.viewer.unit !== unit) this.edit(this.viewer.unit, 0);
  }

  #remember() {
    this.#undo.push(JSON.stringify(this.draft));
  }

  #store() {
    if (this.draft.edits.length || Object.keys(this.draft.picks).length) this.drafts.put(this.draft);
    else this.drafts.remove(this.draft);
    this.onChange();
  }

  // Keeps what the server drew, so that it can be put back.
  #takeOver(unit) {
    unit.original ??= [...unit.element.childNodes];
    this.#drawn.add(unit);
    return unit.element;
  }

  #draw() {
    const { viewer } = this;
    for (const edit of this.draft.edits) this.#takeOver(this.unitOf(edit) ?? this.#newUnit(edit));
    for (const unit of this.#drawn) {
      const edit = this.#editOf(unit);
      unit.element.classList.toggle("draft", Boolean(edit));
      if (!unit.block) [unit.element.hidden, unit.rect.style.display] = [!edit, edit ? "" : "none"];
      if (!edit) {
        unit.element.replaceChildren(...unit.original);
        continue;
      }
      unit.element.replaceChildren(edit.text || element("del", { className: "none" }, edit.was));
      if (edit.text) viewer.markDoubts(unit, edit.text);
      if (edit.theirs !== undefined) unit.element.append(this.#conflict(edit));
    }
    viewer.select(viewer.unit?.element.checkVisibility() ? viewer.unit : null, viewer.doubt);
    this.onChange();
  }

  #conflict(edit) {
    const choice = (label, keep) => {
      const onclick = () => {
        this.#remember();
        this.draft.edits = this.draft.edits.flatMap((one) =>
          one !== edit ? [one] : keep ? [{ ...one, theirs: undefined }] : [],
        );
        this.#store();
        this.#draw();
      };
      return element("button", { onclick }, label);
    };
    const isGone = !edit.block && !edit.theirs;
    const note = isGone
      ? "The block that you edited is gone. Your text can be added."
      : "Meanwhile, this was saved here:";
    const theirs = element("bdi", { className: edit.theirs ? "" : "none" }, edit.theirs || (isGone ? "" : "nothing"));
    const choices = [choice("Keep mine", true), " ", choice(isGone ? "Discard mine" : "Take theirs", false)];
    return element("div", { className: "conflict" }, element("small", {}, note), theirs, element("p", {}, ...choices));
  }

  #offerChoices(doubt) {
    const number = this.viewer.doubts.indexOf(doubt);
    [...byId("readings").children].forEach((reading, choice) => {
      const isPicked = this.draft.picks[number] === choice;
      const button = element("button", { className: "reading", ariaPressed: isPicked }, ...reading.childNodes);
      button.dataset.key = choice + 1;
      button.firstChild.prepend(element("kbd", {}, `${choice + 1}`), " ");
      button.disabled = !doubt.canPick;
      reading.replaceWith(button);
    });
  }
}
