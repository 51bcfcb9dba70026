// The scan's pane: zooming, panning, and the boxes drawn over it. Coordinates are the page's own pixels.

const SVG = "http://www.w3.org/2000/svg";
const MAX_ZOOM = 32;
const DRAG_PIXELS = 4;
const BOX_MARGIN = 0.002; // Of the page's longer side. An outline on the box itself would hide the edges of letters.

class Scan {
  // The last zoom that was set by hand, which the next page starts with. At 1 the page fills the pane's width.
  static preferredZoom = 1;
  onClick = () => {};
  onZoom = () => {};
  // While this is set, a drag draws a box and passes it here.
  onDraw = null;

  constructor(pane, size, signal) {
    this.pane = pane;
    this.sheet = pane.firstElementChild;
    this.overlay = this.sheet.appendChild(document.createElementNS(SVG, "svg"));
    this.overlay.setAttribute("preserveAspectRatio", "none");
    this.size = size ?? [1000, 1414];
    this.overlay.setAttribute("viewBox", `0 0 ${this.size.join(" ")}`);
    if (size) this.sheet.style.aspectRatio = size.join(" / ");
    this.setZoom(Scan.preferredZoom);
    signal.addEventListener("abort", () => this.overlay.remove());
    pane.addEventListener("wheel", (event) => this.#wheel(event), { signal, passive: false });
    pane.addEventListener("pointerdown", (event) => this.#drag(event), { signal });
  }

  // Screen pixels for each of the page's.
  get scale() {
    return this.sheet.getBoundingClientRect().width / this.size[0];
  }

  get wholePageZoom() {
    return Math.min(1, (this.zoom * this.pane.clientHeight) / this.sheet.getBoundingClientRect().height);
  }

  addBox(box, className) {
    const rect = this.overlay.appendChild(document.createElementNS(SVG, "rect"));
    rect.setAttribute("class", className);
    this.moveBox(rect, box);
    return rect;
  }

  moveBox(rect, box) {
    const margin = Math.max(...this.size) * BOX_MARGIN;
    const [x, y, right, bottom] = box?.map((edge, index) => edge + (index < 2 ? -margin : margin)) ?? [0, 0, 0, 0];
    const attributes = { x, y, width: Math.max(0, right - x), height: Math.max(0, bottom - y) };
    for (const [name, value] of Object.entries(attributes)) rect.setAttribute(name, value);
  }

  pointAt(clientX, clientY) {
    const { left, top } = this.sheet.getBoundingClientRect();
    return [(clientX - left) / this.scale, (clientY - top) / this.scale];
  }

  onScreen([x0, y0, x1, y1]) {
    const [{ left, top }, scale] = [this.sheet.getBoundingClientRect(), this.scale];
    return new DOMRect(left + x0 * scale, top + y0 * scale, (x1 - x0) * scale, (y1 - y0) * scale);
  }

  reveal(box) {
    revealIn(this.pane, this.onScreen(box));
  }

  // What is at `around`, by default the pane's centre, stays there.
  setZoom(zoom, around) {
    const frame = this.pane.getBoundingClientRect();
    const [clientX, clientY] = around ?? [frame.left + frame.width / 2, frame.top + frame.height / 2];
    const [x, y] = this.pointAt(clientX, clientY);
    const isFirst = this.zoom === undefined;
    this.zoom = clamp(zoom, 0.1, MAX_ZOOM);
    this.sheet.style.width = `${100 * this.zoom}%`;
    const moved = this.onScreen([x, y, x, y]);
    if (isFirst) scrollPane(this.pane, 0, 0);
    else scrollPane(this.pane, this.pane.scrollLeft + moved.left - clientX, this.pane.scrollTop + moved.top - clientY);
    byId("zoom").textContent = `${Math.round(100 * this.zoom)}%`;
    this.onZoom();
  }

  zoomByHand(zoom, around) {
    this.setZoom(zoom, around);
    Scan.preferredZoom = Math.min(this.zoom, 2);
  }

  // The zoom at which a box takes up that share of the pane.
  zoomToFit(box, share) {
    const { width, height } = this.onScreen(box);
    return this.zoom * share * Math.min(this.pane.clientWidth / width, this.pane.clientHeight / height);
  }

  centre(box) {
    const [rect, frame, { pane }] = [this.onScreen(box), this.pane.getBoundingClientRect(), this];
    scrollPane(
      pane,
      pane.scrollLeft + rect.left - frame.left - Math.max(0, pane.clientWidth - rect.width) / 2,
      pane.scrollTop + rect.top - frame.top - Math.max(0, pane.clientHeight - rect.height) / 2,
    );
  }

  #wheel(event) {
    if (!event.ctrlKey && !event.metaKey) return; // A pinch on a touchpad arrives with ctrlKey.
    event.preventDefault();
    this.zoomByHand(this.zoom * Math.exp(-clamp(event.deltaY, -25, 25) / 100), [event.clientX, event.clientY]);
  }

  #drag(down) {
    if (down.button !== 0 || down.target === this.pane) return; // The pane itself is hit only on its scroll bars.
    const { pane } = this;
    const [left, top, start] = [pane.scrollLeft, pane.scrollTop, this.pointAt(down.clientX, down.clientY)];
    const outline = this.onDraw && this.addBox(null, "selected");
    const dragging = new AbortController();
    const listen = (type, listener) => addEventListener(type, listener, { signal: dragging.signal });
    const boxTo = (event) => {
      const end = this.pointAt(event.clientX, event.clientY);
      const edges = [Math.min, Math.max].flatMap((pick) => [0, 1].map((axis) => pick(start[axis], end[axis])));
      return edges.map((edge, index) => Math.round(clamp(edge, 0, this.size[index % 2])));
    };
    const finish = () => {
      dragging.abort();
      outline?.remove();
    };
    let hasMoved = false;
    listen("pointermove", (event) => {
      const [right, below] = [event.clientX - down.clientX, event.clientY - down.clientY];
      hasMoved ||= Math.hypot(right, below) > DRAG_PIXELS;
      if (outline) this.moveBox(outline, boxTo(event));
      else if (hasMoved) pane.scrollTo(left - right, top - below);
    });
    listen("pointercancel", finish);
    listen("pointerup", (event) => {
      finish();
      const box = boxTo(event);
      if (outline) this.onDraw?.(hasMoved && box[2] > box[0] && box[3] > box[1] ? box : null);
      else if (!hasMoved) this.onClick(start);
    });
  }
}
