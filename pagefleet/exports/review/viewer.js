// One page's scan and text, kept at the same place. units.py and doubts.py describe the data.

const LEGIBLE_PIXELS = 24; // The height on screen that a disputed word is zoomed to.

class Viewer {
  unit = null;
  doubt = null;
  // The app's editor replaces these two.
  onDoubt = () => {};
  spansOf = (doubt) => doubt.spans;
  #listening = new AbortController();
  #lastMatched = null;
  #zoomBefore = null;

  constructor(section) {
    const { signal } = this.#listening;
    Object.assign(this, JSON.parse(section.querySelector(":scope > script").textContent), { section, signal });
    section.hidden = false;
    section.querySelector("img")?.removeAttribute("loading");
    this.text = section.querySelector(".text");
    this.scan = new Scan(section.querySelector(".scan"), this.size, signal);
    scrollPane(this.text, 0, 0);
    for (const one of this.text.querySelectorAll("[data-unit]")) this.units[one.dataset.unit].element = one;
    for (const unit of this.units) if (unit.box && !unit.row) this.scan.addBox(unit.box, "block");
    for (const unit of this.edited.map((index) => this.units[index])) {
      unit.isEdited = true;
      unit.element.classList.add("edited");
      this.scan.addBox(unit.box, "edited");
    }
    [this.pointedBox, this.selectedBox, this.lineBox] = ["pointed", "selected", "line"].map((name) =>
      this.scan.addBox(null, name),
    );
    for (const doubt of this.doubts) {
      doubt.rect = this.scan.addBox(doubt.box, `doubt ${doubt.isMinor ? "minor" : doubt.blocks.length ? "broad" : ""}`);
      doubt.blocks.forEach((index) => this.units[index].element.classList.add("doubted"));
    }
    new Set(this.doubts.flatMap((doubt) => doubt.spans.map(([index]) => this.units[index]))).forEach((unit) =>
      this.markDoubts(unit, unit.text),
    );
    this.#listen(signal);
    this.showDoubt();
  }

  close() {
    this.#listening.abort();
    this.select(null);
    this.#point(null);
    for (const mark of this.text.querySelectorAll("mark")) mark.replaceWith(...mark.childNodes);
    this.section.hidden = "until-found";
    byId("doubt").hidden = true;
  }

  // What the keys step through: every cell, and every block that is not a table.
  get leaves() {
    const all = [...this.text.querySelectorAll("[data-unit]")].map((one) => this.units[one.dataset.unit]);
    return all.filter((unit) => !unit.element.querySelector("[data-unit]"));
  }

  unitOf(node) {
    return this.units[node.closest?.("[data-unit]")?.dataset.unit] ?? null;
  }

  unitAt([x, y]) {
    const gap = ({ box }) => Math.hypot(horizontalGap(box, x), verticalGap(box, y));
    const placed = this.leaves.filter((unit) => unit.box);
    const nearest = least(placed, (unit) => 1e6 * gap(unit) + unit.box[3] - unit.box[1]);
    return nearest && gap(nearest) * this.scan.scale < 12 ? nearest : null;
  }

  markDoubts(unit, text) {
    this.doubts.forEach((doubt, number) => {
      for (const [, start, end] of this.spansOf(doubt).filter(([index]) => this.units[index] === unit)) {
        for (const mark of markText(unit.element, text, start, end)) {
          mark.classList.toggle("minor", doubt.isMinor);
          mark.classList.toggle("current", doubt === this.doubt);
          Object.assign(mark, { title: doubt.note }).dataset.doubt = number;
        }
      }
    });
  }

  marksOf(doubt) {
    return [...this.text.querySelectorAll(`[data-doubt="${this.doubts.indexOf(doubt)}"]`)];
  }

  select(unit, doubt = null) {
    this.unit?.element.classList.remove("selected");
    unit?.element.classList.add("selected");
    this.section.querySelectorAll(".current").forEach((one) => one.classList.remove("current"));
    if (doubt) [doubt.rect, ...this.marksOf(doubt)].forEach((one) => one.classList.add("current"));
    Object.assign(this, { unit, doubt });
    this.#lastMatched = unit?.box ? unit : null;
    this.scan.moveBox(this.selectedBox, unit?.box);
    this.scan.moveBox(this.lineBox, null);
    this.showDoubt();
  }

  goToUnit(unit) {
    if (!unit) return;
    this.select(unit);
    revealIn(this.text, unit.element.getBoundingClientRect());
    if (unit.box) this.scan.reveal(unit.box);
  }

  goToDoubt(doubt) {
    if (!doubt) return;
    this.select(this.units[this.spansOf(doubt)[0]?.[0] ?? doubt.blocks[0]] ?? null, doubt);
    const legible = (this.scan.zoom * LEGIBLE_PIXELS) / this.scan.onScreen(doubt.box).height;
    const zoom = Math.min(legible, this.scan.zoomToFit(doubt.box, 0.9), 8);
    this.scan.setZoom(Math.max(Scan.preferredZoom, doubt.readings ? zoom : 0));
    this.scan.centre(doubt.box);
    const target = this.marksOf(doubt)[0] ?? this.unit?.element;
    if (target) revealIn(this.text, target.getBoundingClientRect());
    else this.#textFollowsScan();
  }

  stepUnit(step) {
    const { leaves } = this;
    const at = this.unit ? leaves.findIndex((unit) => this.unit.element.contains(unit.element)) : -1;
    const top = this.text.getBoundingClientRect().top;
    const firstInView = () => leaves.find((unit) => unit.element.getBoundingClientRect().bottom > top);
    this.goToUnit(at < 0 ? firstInView() : leaves[at + step]);
  }

  stepRow(step) {
    const { block, row, column } = this.unit ?? {};
    if (!row) return this.stepUnit(step);
    const leaves = step > 0 ? this.leaves : this.leaves.reverse();
    const beyond = leaves.slice(leaves.indexOf(this.unit) + 1).filter((one) => one.block !== block || one.row !== row);
    const nextRow = beyond.filter((one) => one.block === block && one.row === beyond[0].row);
    this.goToUnit(least(nextRow, (one) => Math.abs(one.column - column)) ?? beyond[0]);
  }

  stepDoubt(step) {
    const at = this.doubts.indexOf(this.doubt ?? this.lastDoubt);
    this.goToDoubt(this.doubts.at(at < 0 ? Math.min(step, 0) : (at + step) % this.doubts.length));
  }

  zoomToSelection() {
    const box = this.doubt?.box ?? this.unit?.box;
    const before = this.#zoomBefore;
    if (!box && before === null) return say("Select a block, a cell or a doubt first.");
    this.#zoomBefore = before === null ? this.scan.zoom : null;
    this.scan.setZoom(before ?? clamp(this.scan.zoomToFit(box, 0.9), 1, 12));
    if (box) this.scan.centre(box);
  }

  // Marks the printed line that holds the character at this share of the unit's text.
  showLine(unit, share) {
    const total = unit.lines?.at(-1)[4];
    const line = unit.lines?.find((one) => one[4] >= share * total)?.slice(0, 4);
    this.scan.moveBox(this.lineBox, line);
    if (line ?? unit.box) this.scan.reveal(line ?? unit.box);
  }

  // The reverse: how far through the unit's text a point of the scan is.
  shareAt({ lines, box }, [x, y]) {
    const along = (one, axis, at) => clamp((at - one[axis]) / (one[axis + 2] - one[axis] || 1), 0, 1);
    if (!lines) return along(box, 1, y);
    const line = least(lines, (one) => Math.abs((one[1] + one[3]) / 2 - y) + horizontalGap(one, x));
    const start = lines[lines.indexOf(line) - 1]?.[4] ?? 0;
    return (start + along(line, 0, x) * (line[4] - start)) / (lines.at(-1)[4] || 1);
  }

  showDoubt() {
    const { doubt, doubts } = this;
    this.lastDoubt = doubt ?? this.lastDoubt;
    byId("doubt").hidden = !doubts.length;
    const count = doubt ? `Doubt ${doubts.indexOf(doubt) + 1} of ${doubts.length}. ` : "";
    const hint = `${doubts.length} ${doubts.length > 1 ? "places" : "place"} to check. Press d, or click a mark.`;
    byId("doubt-note").replaceChildren(element("b", {}, count), doubt?.note ?? hint);
    const readings = (doubt?.readings ?? []).map((text, index) =>
      element(
        "div",
        { className: "reading" },
        element("small", {}, ["The model", "The second reader"][index]),
        element("bdi", { className: text ? "" : "none" }, text || "nothing"),
      ),
    );
    byId("readings").replaceChildren(...readings);
    this.onDoubt(doubt);
  }

  #listen(signal) {
    const on = (target, type, listener) => target.addEventListener(type, listener, { signal });
    on(this.text, "scroll", () => wasScrolledByUser(this.text) && this.#scanFollowsText());
    on(this.scan.pane, "scroll", () => wasScrolledByUser(this.scan.pane) && this.#textFollowsScan());
    on(this.text, "mousemove", (event) => this.#point(this.unitOf(event.target)));
    on(this.scan.pane, "mousemove", (event) =>
      this.#point(this.unitAt(this.scan.pointAt(event.clientX, event.clientY))),
    );
    on(this.text.parentElement, "mouseleave", () => this.#point(null));
    on(this.text, "click", (event) => {
      const [unit, doubt] = [this.unitOf(event.target), this.doubts[event.target.closest("mark")?.dataset.doubt]];
      if (!unit || event.target.matches("textarea, button")) return;
      this.select(unit, doubt);
      if (doubt) this.scan.reveal(doubt.box);
      else this.showLine(unit, this.shareOfCaret(unit));
    });
    this.scan.onClick = (point) => {
      const isHit = ({ box, blocks }) => !blocks.length && !horizontalGap(box, point[0]) && !verticalGap(box, point[1]);
      const hit = this.doubts.filter(isHit);
      const [unit, doubt] = [this.unitAt(point), least(hit, ({ box }) => (box[2] - box[0]) * (box[3] - box[1]))];
      this.select(unit, doubt);
      if (!unit) return;
      const { left, top, width, height } = unit.element.getBoundingClientRect();
      const part = new DOMRect(left, top + this.shareAt(unit, point) * (height - 24), width, 24);
      revealIn(this.text, height < this.text.clientHeight ? new DOMRect(left, top, width, height) : part);
    };
  }

  // How far through the unit's text the last click was.
  shareOfCaret({ element }) {
    const [{ anchorNode, anchorOffset }, before] = [getSelection(), new Range()];
    if (!element.contains(anchorNode)) return 0;
    before.setStart(element, 0);
    before.setEnd(anchorNode, anchorOffset);
    return printedLength(before.toString()) / (printedLength(element.textContent) || 1);
  }

  #point(unit) {
    this.text.querySelector(".pointed")?.classList.remove("pointed");
    unit?.element.classList.add("pointed");
    this.scan.moveBox(this.pointedBox, unit?.box);
  }

  // The panes are matched at a height that moves down as one scrolls, so that both reach their first and last lines.
  #matchingHeight(pane) {
    const progress = pane.scrollTop / (pane.scrollHeight - pane.clientHeight || 1);
    return (other) => other.getBoundingClientRect().top + other.clientHeight * (0.02 + 0.96 * progress);
  }

  #scanFollowsText() {
    const [height, { pane }] = [this.#matchingHeight(this.text), this.scan];
    const y = height(this.text);
    const placed = this.leaves.filter((unit) => unit.box).map((unit) => [unit, unit.element.getBoundingClientRect()]);
    const [unit, from] = least(placed, ([, rect]) => Math.max(rect.top - y, y - rect.bottom, 0)) ?? [];
    if (!unit) return this.#followInProportion(this.text, pane);
    this.#lastMatched = unit;
    const to = this.scan.onScreen(unit.box);
    if (!unit.row) revealIn(pane, new DOMRect(to.left, height(pane), to.width, 0));
    const matching = to.top + to.height * clamp((y - from.top) / (from.height || 1), 0, 1);
    scrollPane(pane, pane.scrollLeft, pane.scrollTop + matching - height(pane));
  }

  #textFollowsScan() {
    const [height, { pane }, last] = [this.#matchingHeight(this.scan.pane), this.scan, this.#lastMatched];
    const frame = pane.getBoundingClientRect();
    const [left, y] = this.scan.pointAt(frame.left, height(pane));
    const right = left + pane.clientWidth / this.scan.scale;
    const isBeside = (box, x0, x1) => box[2] <= x0 || box[0] >= x1;
    // On a page of columns, the text stays with the column that it was in for as long as that is in view.
    const cost = ({ box }) =>
      verticalGap(box, y) +
      this.size[1] * (isBeside(box, left, right) + 0.25 * Boolean(last && isBeside(box, last.box[0], last.box[2])));
    const unit =
      this.size &&
      least(
        this.leaves.filter((one) => one.box),
        cost,
      );
    if (!unit) return this.#followInProportion(pane, this.text);
    this.#lastMatched = unit;
    const to = unit.element.getBoundingClientRect();
    if (unit.row) revealIn(this.text, to);
    const now = unit.element.getBoundingClientRect();
    const matching = now.top + now.height * clamp((y - unit.box[1]) / (unit.box[3] - unit.box[1] || 1), 0, 1);
    scrollPane(this.text, this.text.scrollLeft, this.text.scrollTop + matching - height(this.text));
  }

  #followInProportion(leader, follower) {
    const room = (pane) => pane.scrollHeight - pane.clientHeight;
    scrollPane(follower, follower.scrollLeft, (room(follower) * leader.scrollTop) / (room(leader) || 1));
  }
}
