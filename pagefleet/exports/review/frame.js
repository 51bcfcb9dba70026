// The keys and buttons around the viewer. document.js and the app add their own keys, and say how to reach a page.

const narrow = matchMedia("(max-width: 56rem)");
const PAN_PIXELS = 120;
const frame = { viewer: null, stepPage() {}, goToPage() {} };

function say(message, isError = false) {
  Object.assign(byId("message"), { textContent: message, className: isError ? "error" : "" });
}

function showSection(section) {
  frame.viewer?.close();
  frame.viewer = section && new Viewer(section);
  if (narrow.matches) document.body.classList.remove("list-toggled");
  if (document.activeElement !== byId("go")) byId("go").value = frame.viewer?.page ?? "";
  return frame.viewer;
}

// A row of the list of pages.
function pageRow(href, name, status, risk, why) {
  const badge = element("span", { className: `badge ${status}` }, status.replace("_", " "));
  const link = element("a", { href, title: why }, name, element("span", { className: "risk" }, risk));
  link.append(element("small", {}, badge, " ", why));
  return element("li", {}, link);
}

function markRow(row) {
  byId("pages").querySelector("[aria-current]")?.removeAttribute("aria-current");
  row?.setAttribute("aria-current", "page");
  row?.scrollIntoView({ block: "nearest" });
}

function zoomBy(factor) {
  const { scan, doubt, unit } = frame.viewer;
  scan.zoomByHand(scan.zoom * factor);
  if (doubt ?? unit?.box) scan.reveal((doubt ?? unit).box);
}

const onPage = (action) => (event) => frame.viewer && action(frame.viewer, event);
const pan = (x, y) => onPage(({ scan }) => scan.pane.scrollBy(x * PAN_PIXELS, y * PAN_PIXELS));
const scrollText = (step) => onPage(({ text }) => text.scrollBy(0, 0.8 * step * text.clientHeight));
const sideways = (step) => () => (frame.viewer?.unit?.row ? frame.viewer.stepUnit(step) : frame.stepPage(step));
const keys = {
  j: () => frame.stepPage(1),
  k: () => frame.stepPage(-1),
  n: onPage((viewer) => viewer.stepUnit(1)),
  p: onPage((viewer) => viewer.stepUnit(-1)),
  d: onPage((viewer) => viewer.stepDoubt(1)),
  D: onPage((viewer) => viewer.stepDoubt(-1)),
  ArrowDown: onPage((viewer) => viewer.stepRow(1)),
  ArrowUp: onPage((viewer) => viewer.stepRow(-1)),
  ArrowRight: sideways(1),
  ArrowLeft: sideways(-1),
  "Shift+ArrowDown": pan(0, 1),
  "Shift+ArrowUp": pan(0, -1),
  "Shift+ArrowRight": pan(1, 0),
  "Shift+ArrowLeft": pan(-1, 0),
  PageDown: scrollText(1),
  PageUp: scrollText(-1),
  "+": onPage(() => zoomBy(1.4)),
  "=": onPage(() => zoomBy(1.4)),
  "-": onPage(() => zoomBy(1 / 1.4)),
  0: onPage(({ scan }) => scan.zoomByHand(1)),
  f: onPage(({ scan }) => scan.zoomByHand(scan.wholePageZoom)),
  z: onPage((viewer) => viewer.zoomToSelection()),
  h: () => document.body.classList.toggle("marks-hidden"),
  v: () => document.body.classList.toggle("sides-toggled"),
  l: () => document.body.classList.toggle("list-toggled"),
  g: () => byId("go").select(),
  "?": () => byId("help").showModal(),
};

document.addEventListener("keydown", (event) => {
  const { target } = event;
  const isShortcut = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
  if (isShortcut || document.querySelector("dialog[open]")) return;
  if (target.matches("textarea, select, input:not([type=checkbox])")) {
    if (event.key === "Escape") target.blur();
    return;
  }
  if (event.key === "Enter" && target.matches("a, button, summary")) return;
  // A letter means the same with Caps Lock on.
  const letter = /^[a-z]$/i.test(event.key) && (event.shiftKey ? event.key.toUpperCase() : event.key.toLowerCase());
  const name = letter || (event.shiftKey && event.key.startsWith("Arrow") ? `Shift+${event.key}` : event.key);
  if (!Object.hasOwn(keys, name)) return;
  event.preventDefault();
  keys[name](event);
});

document.addEventListener("click", (event) => {
  const control = event.target.closest("button[data-key], #pages a");
  if (event.detail) control?.blur(); // After a click with the mouse, Enter must not press it again.
  if (control?.dataset.key) keys[control.dataset.key]?.(event);
  else if (control && narrow.matches) document.body.classList.remove("list-toggled");
});

byId("go").addEventListener("focus", () => byId("go").select());
byId("go").addEventListener("blur", () => (byId("go").value = frame.viewer?.page ?? ""));
byId("go").addEventListener("keydown", (event) => {
  if (event.key !== "Enter") return;
  const wanted = byId("go").value.normalize("NFKC").trim();
  event.stopPropagation();
  byId("go").blur();
  if (/^0*[1-9]\d{0,8}$/.test(wanted)) frame.goToPage(Number(wanted));
  else say("Type a page number, such as 12.", true);
});
