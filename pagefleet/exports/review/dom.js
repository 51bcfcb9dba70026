"use strict";
// Small helpers for elements, boxes and marks. Text is only ever added as text nodes.

const byId = (id) => document.getElementById(id);
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
const printedLength = (text) => text.replace(/\s/g, "").length;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Each of these is 0 for a point inside the box.
const horizontalGap = (box, x) => Math.max(box[0] - x, x - box[2], 0);
const verticalGap = (box, y) => Math.max(box[1] - y, y - box[3], 0);

function least(items, cost) {
  const costs = items.map(cost);
  return items[costs.reduce((best, one, index) => (one < costs[best] ? index : best), 0)];
}

// Scrolling that is ours is noted, so that only the user's scrolling moves the other pane.
const ownScrolls = new WeakMap();

function scrollPane(pane, left, top) {
  pane.scrollTo(left, top);
  ownScrolls.set(pane, `${pane.scrollLeft},${pane.scrollTop}`);
}

function wasScrolledByUser(pane) {
  if (ownScrolls.get(pane) === `${pane.scrollLeft},${pane.scrollTop}`) return false;
  ownScrolls.delete(pane);
  return true;
}

// Scrolls only if part of `rect` is out of view. It is then centred, or shown from its start if it is too large.
function revealIn(pane, rect) {
  const frame = pane.getBoundingClientRect();
  const shift = (start, size, room) =>
    start >= 0 && start + size <= room ? 0 : start - Math.max(Math.min(8, room - size), (room - size) / 2, 0);
  scrollPane(
    pane,
    pane.scrollLeft + shift(rect.left - frame.left, rect.width, pane.clientWidth),
    pane.scrollTop + shift(rect.top - frame.top, rect.height, pane.clientHeight),
  );
}

// The position in `root` of each character of `text`. The element may lack some, such as the ~~ of struck-out words.
function positionsOf(text, root) {
  const shown = [];
  for (const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT); walker.nextNode();) {
    const node = walker.currentNode;
    for (let offset = 0; offset < node.length; offset++) if (/\S/.test(node.data[offset])) shown.push([node, offset]);
  }
  const isLetter = (character) => /[\p{L}\p{N}]/u.test(character);
  const current = () => shown[next]?.[0].data[shown[next][1]];
  let next = 0;
  return text.split("").map((character) => {
    while (isLetter(character) && next < shown.length && !isLetter(current())) next++;
    return current() === character ? shown[next++] : null;
  });
}

// Wraps a part of `text` in <mark> elements, and returns them. An empty part gets an empty mark after the text before it.
function markText(root, text, start, end) {
  const positions = positionsOf(text, root);
  const ranges = new Map();
  for (const [node, offset] of positions.slice(start, end).filter(Boolean)) {
    if (!ranges.has(node)) ranges.set(node, new Range()).get(node).setStart(node, offset);
    ranges.get(node).setEnd(node, offset + 1);
  }
  if (!ranges.size) {
    const before = positions.slice(0, start).findLast(Boolean);
    const [gap, range] = [element("mark", { className: "gap" }), new Range()];
    range.setStart(...(before ? [before[0], before[1] + 1] : (positions.find(Boolean) ?? [root, 0])));
    range.insertNode(gap);
    return [gap];
  }
  return [...ranges.values()].map((range) => {
    const mark = element("mark");
    range.surroundContents(mark);
    return mark;
  });
}
