// The app's flow: which page is shown, and what its keys do. The address holds the page and the filters.

import { getJson, idOf, post } from "./api.js";
import { Drafts } from "./drafts.js";
import { Editor } from "./editor.js";
import { fetchAhead, fetchPage, showScan } from "./pages.js";
import { Queue } from "./queue.js";
import { Saving } from "./saving.js";

const DOUBLE_PRESS_MS = 500; // The next page appears at once, and one press too many must not accept it unseen.
const TYPING_MS = 200;
const MOST_UNSAVED_NAMED = 3;
const INCOMPLETE = {
  truncated: "This page's text was cut off.",
  failed: "This page could not be read.",
  not_read: "This page was never read.",
};

const main = document.querySelector("main");
const about = await getJson("about").catch((error) => {
  showNote(error.message);
  return new Promise(() => {});
});
const drafts = new Drafts(about.identity);
const saving = new Saving(drafts);
const queue = new Queue(addressOf);
// The page that is asked for: {document, page}. Once it is loaded it also has `shown`, and `editor` if it may be edited.
let current = null;
let acceptedAt = 0;

const nameOf = ({ name, page }) => `${name}, page ${page}`;
const isOpen = (row) => !row.done && !saving.saves.has(idOf(row)) && !saving.redos.has(idOf(row));
const report = (promise) => promise.catch((error) => say(error.message, true));

function addressOf(page, { name, reason, done } = queue.filters) {
  const fields = Object.entries({ document: page?.document, page: page?.page, name, reason, done });
  return `#${new URLSearchParams(fields.filter(([, value]) => value))}`;
}

function showNote(...content) {
  showSection(null);
  main.replaceChildren(element("div", { className: "note" }, ...content));
}

async function followAddress() {
  const {
    document,
    file,
    page,
    name = "",
    reason = "",
    done,
  } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  await queue.setFilters({ name, reason, done: Boolean(done) });
  let wanted = document ? { document, page: Number(page) || 1 } : queue.rows[0];
  if (file) wanted = await getJson("find", { name: file, page }).catch((error) => error);
  if (wanted instanceof Error) {
    current = { document: "", page: 0 }; // Or the queue's first page would take the place of the one that was linked.
    return showNote(wanted.message);
  }
  if (wanted) history.replaceState(null, "", addressOf(wanted));
  if (wanted && current?.shown && idOf(wanted) === idOf(current)) showState();
  else await open(wanted);
}

function visit(page) {
  history.pushState(null, "", addressOf(page));
  return open(page);
}

async function open(page, { quietly = false } = {}) {
  current?.editor?.finish();
  const own = (current = page ? { document: page.document, page: page.page } : null);
  if (!quietly) say("");
  showState();
  if (!own) return showEmptyQueue();
  await saving.saves.get(idOf(own));
  const { shown, scan } = fetchPage(own);
  const loaded = await shown.catch((error) => error);
  if (own !== current) return;
  if (loaded instanceof Error) {
    showNote(loaded.message, element("p", {}, element("button", { onclick: () => open(own) }, "Try again")));
    byId("title").textContent = queue.rowOf(own)?.name ?? about.title;
  } else show(own, loaded, scan);
  showState();
  fetchAhead(await queue.neighbour(own, 1, isOpen));
}

function show(own, shown, scan) {
  showSection(null);
  main.innerHTML = shown.html; // The server has sanitised it, and the Content Security Policy runs no inline script.
  const viewer = showSection(main.firstElementChild);
  Object.assign(own, { shown, editor: about.canEdit ? new Editor(viewer, shown, drafts) : null });
  byId("title").textContent = shown.name;
  document.title = `${nameOf(shown)}: review`;
  showScan(viewer, shown, scan).then((isShown) => (own.hasScan = isShown));
  Object.assign(queue.rowOf(shown) ?? {}, { done: !shown.flagged, isNew: false });
  if (!viewer.doubts[0]?.isMinor) viewer.goToDoubt(viewer.doubts[0]);
  if (!own.editor) return;
  own.editor.onChange = () => {
    own.isWarned = false;
    showState();
  };
  offerWithdrawals(viewer.section);
  if (own.editor.conflicts.length) showConflict();
  else if (own.editor.error) say(`This page was not saved. ${own.editor.error}`, true);
  else if (own.editor.wasRebased && own.editor.draft.edits.length) {
    say("This page has changed since you began to edit it. Your changes are kept. Check them, and save again.");
  }
}

function showEmptyQueue() {
  const { name, reason, done } = queue.filters;
  const isLooking = queue.progress?.indexing.isFirstPass;
  const isFiltered = name || reason || done;
  showNote(
    isLooking
      ? "Looking for flagged pages…"
      : isFiltered
        ? "No page is left with these filters."
        : "No page is left to review.",
  );
  document.title = byId("title").textContent = about.title;
}

function showConflict() {
  const { editor, shown } = current;
  frame.viewer.goToUnit(editor.unitOf(editor.conflicts[0]));
  frame.viewer.unit.element.querySelector("button").focus({ preventScroll: true });
  say(
    `${shown.reviewer ?? "Someone"} has changed text that you edited too. Choose which to keep, and save again.`,
    true,
  );
}

function showState() {
  const edits = current?.editor?.draft.edits.length ?? 0;
  const row = queue.rowOf(current);
  if (row?.element !== byId("pages").querySelector("[aria-current]")) markRow(row?.element);
  main.classList.toggle("loading", Boolean(current && !current.shown && frame.viewer));
  byId("actions").hidden = !about.canEdit;
  byId("accept").textContent = edits ? `Save ${edits} ${edits > 1 ? "changes" : "change"}` : "Accept";
  for (const button of byId("actions").children) button.disabled = !current?.editor && button.dataset.key !== "j";
  if (row) queue.decorate(row);
  const isOther = (draft) => !current || idOf(draft) !== idOf(current);
  const unsaved = drafts
    .all()
    .filter((one) => !saving.saves.has(idOf(one)) && (one.error || (isOther(one) && (one.edits.length || one.isSent))));
  const links = unsaved.slice(0, MOST_UNSAVED_NAMED).map((draft) => {
    const link = element("a", { href: addressOf(draft) }, nameOf(draft));
    return element("span", {}, link, draft.error ? `: ${draft.error} ` : ". ");
  });
  const more = unsaved.length > links.length ? `And ${unsaved.length - links.length} more.` : "";
  const content = [element("b", {}, "Not saved: "), ...links, more];
  const banner = Object.assign(byId("unsaved"), { hidden: !unsaved.length });
  // Replacing a link between the press and the release of the mouse button would lose the click.
  if (banner.textContent !== content.map((one) => one.textContent ?? one).join("")) banner.replaceChildren(...content);
}

queue.decorate = (row) => {
  const [id, badge] = [idOf(row), row.element.querySelector(".badge")];
  const running = saving.saves.has(id) ? "saving" : saving.redos.has(id) && "reading";
  const state = running || (drafts.get(row)?.edits.length ? "draft" : row.done && "done");
  Object.assign(badge, {
    className: `badge ${state || row.status}`,
    textContent: state || row.status.replace("_", " "),
  });
};

function refresh(page, done) {
  const row = queue.rowOf(page);
  if (row) queue.decorate(Object.assign(row, { done }));
  queue.showProgress().catch(() => {});
}

// Accepting makes a page `ok`, so whatever speaks against that needs a second press.
function warningAbout({ editor, shown, hasScan }) {
  const { length } = editor.undecided;
  if (INCOMPLETE[shown.status]) return `${INCOMPLETE[shown.status]} Press a again if the text shown is now all of it.`;
  if (!hasScan) return "The scan is not shown. Press a again to accept the page without it.";
  return length
    ? `The readers differ at ${length} more ${length > 1 ? "places" : "place"}. Press a again to keep the model's text there.`
    : null;
}

async function accept() {
  const own = current;
  const { editor, shown } = own;
  if (Date.now() - acceptedAt < DOUBLE_PRESS_MS) return;
  editor.finish();
  if (editor.conflicts.length) return showConflict();
  const isUnread = ["failed", "not_read"].includes(shown.status) && !editor.viewer.units.some((unit) => unit.text);
  if (isUnread && !editor.draft.edits.length)
    return say("There is no text to accept. Read the page again with r, or add its text with t.", true);
  if (shown.flagged || editor.draft.edits.length) {
    if (!own.isWarned && warningAbout(own)) {
      own.isWarned = true;
      return say(warningAbout(own), true);
    }
    saving.save(editor.draft, editor.changes).then((isSaved) => {
      refresh(own, isSaved || !shown.flagged);
      if (!current && !isSaved) visit(own);
    });
  } else drafts.remove(own);
  own.editor = null;
  acceptedAt = Date.now();
  const isNext = (row) => queue.filters.done || (isOpen(row) && idOf(row) !== idOf(own));
  // Worse pages may have been found since this one was opened.
  const above = queue.rows.slice(0, Math.max(0, queue.rows.indexOf(queue.rowOf(own))));
  const next =
    above.find((row) => row.isNew && isOpen(row)) ?? (await queue.neighbour(own, 1, isNext).catch(() => null));
  if (own === current) await visit(next ?? queue.rows.find((row) => isOpen(row) && idOf(row) !== idOf(own)));
}

function offerWithdrawals(section) {
  for (const item of section.querySelectorAll(".reviewed [data-edit]")) {
    item.append(" ", element("button", { onclick: () => report(withdraw(Number(item.dataset.edit))) }, "Withdraw"));
  }
  const all = element("button", {}, "Withdraw the review ", element("kbd", {}, "w"));
  all.dataset.key = "w";
  section.querySelector(".reviewed > p")?.append(" ", all);
}

async function withdraw(edit) {
  const own = current;
  if (!own.shown.isReviewed) return say("This page has no saved review.");
  if (
    !confirm(
      edit ? "Withdraw this change?" : "Withdraw this page's review? The machine's text and its flags come back.",
    )
  )
    return;
  try {
    const shown = await post("review", own, { version: own.shown.version, changes: [{ action: "withdraw", edit }] });
    refresh(own, !shown.flagged);
  } finally {
    if (own === current) await open(own);
  }
}

async function redo(own, options) {
  say(`${nameOf(own.shown)} is being read again. You can go on meanwhile.`);
  const running = saving.redo(own, options);
  if (queue.rowOf(own)) queue.decorate(queue.rowOf(own));
  const outcome = await running;
  const hasFailed = outcome instanceof Error;
  refresh(own, !(hasFailed ? own.shown : outcome).flagged);
  if (hasFailed) return say(`${nameOf(own.shown)} was not read again. ${outcome.message}`, true);
  say(`${nameOf(outcome)} was read again, and is ${outcome.flagged ? "still flagged" : outcome.status}.`);
  const isTyping = document.activeElement.matches("textarea");
  if (current && idOf(current) === idOf(own) && !isTyping) await open(own, { quietly: true });
}

function askToRedo() {
  const [own, dialog] = [current, byId("redo")];
  if (saving.redos.has(idOf(own))) return say("This page is already being read again.");
  dialog.returnValue = "";
  dialog.onclose = () => {
    const { model, max_tokens: tokens } = Object.fromEntries(new FormData(dialog.firstElementChild));
    document.activeElement.blur();
    if (dialog.returnValue === "start")
      report(redo(own, { model: model || undefined, max_tokens: tokens ? Number(tokens) : undefined }));
  };
  dialog.showModal();
  dialog.querySelector("button").focus();
}

async function applyFilters() {
  const filters = {
    name: byId("name").value.trim(),
    reason: byId("reason").value,
    done: byId("show").value === "done",
  };
  await queue.setFilters(filters);
  if (queue.filters !== filters) return;
  if (!queue.rowOf(current)) return visit(queue.rows[0]);
  history.pushState(null, "", addressOf(current));
  showState();
}

// A key that is held down must not accept page after page.
const editing = (action) => (event) => {
  if (!about.canEdit) say("This API key may only read.");
  else if (current?.editor && !event.repeat) action(current.editor, frame.viewer);
};
const editSelection = editing((editor, { unit, leaves }) => editor.edit(unit ?? leaves[0]));
Object.assign(keys, {
  a: editing(() => report(accept())),
  1: editing((editor) => editor.pick(0)),
  2: editing((editor) => editor.pick(1)),
  e: editSelection,
  Enter: editSelection,
  E: editing((editor, { unit, units }) =>
    editor.edit(
      units.find((one) => one.block === unit?.block && !one.row),
      0,
    ),
  ),
  t: editing((editor) => editor.startAdding()),
  Escape: () => current?.editor?.stopAdding(),
  x: editing((editor) => editor.remove()),
  u: editing((editor) => editor.undo()),
  w: editing(() => report(withdraw())),
  r: editing(askToRedo),
  "/": () => {
    document.body.classList.toggle("list-toggled", narrow.matches);
    byId("name").select();
  },
});

frame.stepPage = async (step) => {
  const next = await report(queue.neighbour(current, step));
  if (next) await report(visit(next));
  else say(`This is the ${step > 0 ? "last" : "first"} page of the list.`);
};
frame.goToPage = async (page) => {
  const wanted = current && { document: current.document, page };
  if (wanted) await report(getJson("page", wanted).then(() => visit(wanted)));
};

let typing;
byId("name").addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(() => report(applyFilters()), TYPING_MS);
});
byId("name").addEventListener("keydown", (event) => {
  if (event.key !== "Enter") return;
  byId("name").blur();
  if (narrow.matches) document.body.classList.remove("list-toggled");
});
for (const select of [byId("reason"), byId("show")]) {
  select.addEventListener("change", () => report(applyFilters()));
  select.addEventListener("change", () => select.matches(":hover") && select.blur());
}
byId("redo")
  .querySelector("select")
  .append(new Option("As before", ""), ...about.models.map((name) => new Option(name)));
drafts.onChange = saving.onChange = showState;
queue.onRefreshed = () => {
  if (current) showState();
  else report(queue.rows.some(isOpen) ? visit(queue.rows.find(isOpen)) : open(null, { quietly: true }));
};
addEventListener("hashchange", () => report(followAddress()));
await report(followAddress());
queue.watch();
