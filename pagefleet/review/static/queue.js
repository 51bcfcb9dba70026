// The list of flagged pages, its filters and the progress. Rows are fetched as they are needed.

import { getJson, idOf } from "./api.js";

const [ROWS_AT_ONCE, MOST_ROWS_REFRESHED] = [100, 1000];
const [BUSY_POLL_MS, IDLE_POLL_MS] = [1000, 15000];
const count = (number) => number.toLocaleString("en");

export class Queue {
  rows = [];
  filters = null;
  onRefreshed = () => {};
  // Lets the app mark a row as saving or unsaved.
  decorate = () => {};
  #hasMore = false;
  #changes = null;
  #loading = Promise.resolve();

  constructor(addressOf) {
    this.addressOf = addressOf;
    byId("pages").addEventListener("scroll", ({ target }) => {
      if (target.scrollHeight - target.scrollTop < 3 * target.clientHeight) this.#more().catch(() => {});
    });
  }

  rowOf(page) {
    return page ? this.rows.find((row) => idOf(row) === idOf(page)) : undefined;
  }

  async setFilters(filters) {
    if (JSON.stringify(filters) === JSON.stringify(this.filters)) return;
    this.filters = filters;
    if (byId("name").value.trim() !== filters.name) byId("name").value = filters.name;
    byId("show").value = filters.done ? "done" : "";
    byId("pages").scrollTop = 0;
    await Promise.all([this.#load(() => ({ limit: ROWS_AT_ONCE })), this.showProgress()]);
  }

  // The first row after or before this page that is wanted. A page that is not listed comes before the first row.
  async neighbour(page, step, isWanted = () => true) {
    for (;;) {
      const order = step > 0 ? this.rows : this.rows.toReversed();
      const found = order.slice(order.indexOf(this.rowOf(page)) + 1).find(isWanted);
      if (found || step < 0 || !this.#hasMore) return found;
      await this.#more();
    }
  }

  async watch() {
    const progress = await this.showProgress().catch(() => null);
    if (progress && progress.changes !== this.#changes) {
      await this.#load(() => ({ limit: clamp(this.rows.length, ROWS_AT_ONCE, MOST_ROWS_REFRESHED) }), true).catch(
        () => {},
      );
    }
    if (progress) this.onRefreshed();
    setTimeout(() => this.watch(), progress?.indexing.isFirstPass ? BUSY_POLL_MS : IDLE_POLL_MS);
  }

  async showProgress() {
    const { filters } = this;
    const progress = await getJson("progress", filters);
    if (filters !== this.filters) return progress;
    const { left, done, reasons, indexing, problems, warnings } = (this.progress = progress);
    byId("count").replaceChildren(element("b", {}, `${count(left)} to review`), `, ${count(done)} done`);
    Object.assign(byId("progress"), { max: left + done || 1, value: done });
    const note =
      indexing.error ??
      (indexing.isFirstPass ? `Looking for flagged pages: ${count(indexing.seen)} files so far.` : "");
    Object.assign(byId("indexing"), { textContent: note, hidden: !note });
    Object.assign(byId("warnings"), { textContent: warnings.join(" "), hidden: !warnings.length });
    this.#showReasons(reasons);
    byId("problems").hidden = !problems.count;
    byId("problems").firstChild.textContent =
      `${count(problems.count)} ${problems.count > 1 ? "files" : "file"} without pages to review`;
    const items = problems.first.map(([name, problem]) => element("li", {}, element("b", {}, name), ` ${problem}`));
    if (problems.count > items.length) items.push(element("li", {}, "pagefleet report lists the rest."));
    byId("problems").lastChild.replaceChildren(...items);
    return progress;
  }

  #showReasons(reasons) {
    const [select, chosen] = [byId("reason"), this.filters.reason];
    const options = reasons.map(([code, sentence, pages]) => [code, `${count(pages)}: ${sentence}`]);
    if (chosen && !options.some(([code]) => code === chosen))
      options.push([chosen, `0: ${chosen.replaceAll("_", " ")}`]);
    // Replacing the options would close the menu under the person's hand.
    if (this.shownReasons !== `${options}`) {
      select.replaceChildren(...[["", "Any reason"], ...options].map(([code, label]) => new Option(label, code)));
    }
    this.shownReasons = `${options}`;
    select.value = chosen;
  }

  #more() {
    const last = this.rows.at(-1);
    return this.#load(() => this.#hasMore && last === this.rows.at(-1) && { after: JSON.stringify(last.position) });
  }

  // Loads run one after another, so `queryOf` is asked only when the rows before are in.
  #load(queryOf, isRefresh = false) {
    const run = async () => {
      const query = queryOf();
      if (!query) return;
      const { rows, hasMore, changes } = await getJson("queue", { ...this.filters, ...query });
      if (isRefresh) {
        const old = new Set(this.rows.filter((row) => !row.isNew).map(idOf));
        rows.forEach((row) => (row.isNew = !old.has(idOf(row))));
      }
      if (!query.after) [this.rows, this.#changes] = [[], changes];
      const known = new Set(this.rows.map(idOf));
      const added = rows.filter((row) => !known.has(idOf(row)));
      byId("pages")[query.after ? "append" : "replaceChildren"](...added.map((row) => this.#draw(row)));
      this.rows.push(...added);
      this.#hasMore = hasMore && added.length > 0;
    };
    return (this.#loading = this.#loading.then(run, run));
  }

  #draw(row) {
    const name = element("span", { className: "name", title: row.name }, element("bdi", {}, row.name));
    const label = element("span", { className: "label" }, name, element("span", {}, `p. ${row.page}`));
    row.element = pageRow(this.addressOf(row), label, row.status, row.risk, row.why);
    this.decorate(row);
    return row.element;
  }
}
