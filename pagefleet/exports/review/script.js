"use strict";
const sections = [...document.querySelectorAll("main > section")];
const filters = [...document.querySelectorAll("nav input")];
const go = document.getElementById("go");
let current = null;
let highlighted = [];

function highlight(block) {
  highlighted.forEach((element) => element.classList.remove("highlighted"));
  highlighted = block ? [...block.closest("section").querySelectorAll(`[data-block="${block.dataset.block}"]`)] : [];
  highlighted.forEach((element) => element.classList.add("highlighted"));
}

function applyFilters() {
  const wanted = new Set(filters.filter((box) => box.checked).map((box) => box.value));
  sections.forEach((section) => (section.hidden = !wanted.has(section.dataset.status)));
}

// The page that the keys last chose, unless it has been scrolled away.
function inView() {
  const top = document.querySelector("header").getBoundingClientRect().bottom + 30;
  const shows = (section) => !section.hidden && section.getBoundingClientRect().bottom > top;
  return current && shows(current) && current.getBoundingClientRect().top < innerHeight ? current : sections.find(shows);
}

function show(section) {
  if (!section) return;
  current = section;
  section.focus({ preventScroll: true });
  section.scrollIntoView();
}

function stepPage(step) {
  const shown = sections.filter((section) => !section.hidden);
  show(shown[shown.indexOf(inView()) + step]);
}

function stepBlock(step) {
  const blocks = [...(inView()?.querySelectorAll("article") ?? [])];
  const next = blocks[blocks.findIndex((block) => highlighted.includes(block)) + step];
  if (!next) return;
  highlight(next);
  next.scrollIntoView({ block: "nearest" });
}

const keys = {
  j: () => stepPage(1),
  k: () => stepPage(-1),
  ArrowRight: () => stepPage(1),
  ArrowLeft: () => stepPage(-1),
  n: () => stepBlock(1),
  p: () => stepBlock(-1),
  g: () => go.select(),
};

document.addEventListener("keydown", (event) => {
  if (event.target === go || event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(keys, event.key)) return;
  event.preventDefault();
  keys[event.key]();
});
document.addEventListener("mousemove", (event) => highlight(event.target.closest?.("[data-block]")));
filters.forEach((box) => box.addEventListener("change", applyFilters));
go.addEventListener("change", () => {
  const section = document.getElementById(`page-${go.value}`);
  if (section) section.hidden = false;
  show(section);
});
applyFilters();
