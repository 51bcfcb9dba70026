// document.html: its list of pages and its filters. The address names the page, so links and Back work.

const filters = [...document.querySelectorAll("nav input")];
const entries = [...document.querySelectorAll("main > section")].map((section) => {
  const { page, why } = JSON.parse(section.lastElementChild.textContent);
  const [{ status }, risk] = [section.dataset, section.querySelector(".risk")?.dataset.risk ?? ""];
  // The browser's search has found text on a page that is not shown.
  section.addEventListener("beforematch", () => show(entries.find((entry) => entry.section === section)));
  return { section, page, status, row: pageRow(`#${section.id}`, element("b", {}, `Page ${page}`), status, risk, why) };
});
let current = null;

function applyFilters() {
  const wanted = new Set(filters.filter((box) => box.checked).map((box) => box.value));
  entries.forEach((entry) => (entry.row.hidden = !wanted.has(entry.status)));
}

function show(entry) {
  if (!entry || entry === current) return;
  current = entry;
  say("");
  const viewer = showSection(entry.section);
  if (!viewer.doubts[0]?.isMinor) viewer.goToDoubt(viewer.doubts[0]);
  markRow(entry.row);
}

function visit(entry) {
  history.pushState(null, "", `#${entry.section.id}`);
  show(entry);
}

function showAddressed() {
  const entry = entries.find(({ section }) => `#${section.id}` === location.hash);
  show(entry ?? entries.find(({ row }) => !row.hidden) ?? entries[0]);
  if (location.hash && !entry) say("That page is not in this result.", true);
}

frame.stepPage = (step) => {
  const order = step > 0 ? entries : entries.toReversed();
  const next = order.slice(order.indexOf(current) + 1).find(({ row }) => !row.hidden);
  if (next) visit(next);
  else say(`This is the ${step > 0 ? "last" : "first"} page of the list.`);
};

frame.goToPage = (number) => {
  const entry = entries.find(({ page }) => page === number);
  if (entry) visit(entry);
  else say(`Page ${number} is not in this result.`, true);
};

entries.forEach(({ row }) => byId("pages").append(row));
document.querySelector("nav").addEventListener("change", () => {
  applyFilters();
  const first = entries.find(({ row }) => !row.hidden);
  if (current.row.hidden && first) visit(first);
});
addEventListener("hashchange", showAddressed);
addEventListener("pageshow", applyFilters);
showAddressed();
