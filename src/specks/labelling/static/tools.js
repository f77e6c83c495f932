// What the pointer does on the frame: drawing, clicking, and changing the selected shape.

import { area, bounds, corners, distanceToEdge, longSide } from "/geometry.js";

const DRAG_PX = 4, CORNER_PX = 6, HANDLE_PX = 8; // on the screen
const PLAIN = { strokeScaleEnabled: false, stroke: "#ff1fd6", strokeWidth: 2 };
Konva.dragButtons = [0];

// `actions` has draw(points), finish(box), click(point, event), remove(point) and change(points).
export class Tools {
  tool = "box";
  isPanning = false;
  #press = null;
  #corners = [];
  #sketch = new Konva.Line({ ...PLAIN, listening: false });
  #selection = new Konva.Group();

  constructor(view, actions) {
    Object.assign(this, { view, actions });
    view.handles.add(this.#selection, this.#sketch);
    view.stage.container().oncontextmenu = (event) => event.preventDefault();
    view.stage.on("pointerdown", ({ target, evt }) => this.#down(target, evt));
    // A drag goes on outside the canvas.
    addEventListener("pointermove", (event) => this.#press && this.#move(event));
    addEventListener("pointerup", (event) => this.#press && this.#up(event));
    addEventListener("pointercancel", () => this.cancel());
  }

  get isBusy() { return Boolean(this.#press || this.#corners.length || Konva.isDragging() || Konva.isTransforming()); }

  #inFrame(point) {
    return point.map((value, axis) => Math.round(100 * Math.min(Math.max(value, 0), this.view.whole[axis + 2])) / 100);
  }

  #pointOf(event) {
    this.view.stage.setPointersPositions(event);
    const { x, y } = this.view.stage.getRelativePointerPosition();
    return this.#inFrame([x, y]);
  }

  #down(target, event) {
    document.activeElement.blur();
    const isOnHandle = target !== this.view.stage && (event.button === 0 || target instanceof Konva.Circle);
    if (isOnHandle || !this.view.hasPicture) return;
    const pans = event.button !== 0 || this.isPanning || this.tool === "pan";
    this.#press = { first: event, last: event, pans, points: [this.#pointOf(event)], isDrag: false };
  }

  #move(event) {
    const press = this.#press, from = (other) => [event.clientX - other.clientX, event.clientY - other.clientY];
    press.isDrag ||= Math.hypot(...from(press.first)) > DRAG_PX;
    if (!press.isDrag || (this.tool === "corners" && !press.pans)) return;
    if (press.pans) {
      this.view.pan(...from(press.last));
    } else if (this.tool === "outline") {
      if (Math.hypot(...from(press.last)) < CORNER_PX) return;
      press.points.push(this.#pointOf(event));
      this.#sketch.setAttrs({ points: press.points.flat(), closed: false });
    } else {
      const [[x1, y1], [x2, y2]] = (press.points = [press.points[0], this.#pointOf(event)]);
      this.#sketch.setAttrs({ points: [x1, y1, x2, y1, x2, y2, x1, y2], closed: true });
    }
    press.last = event;
  }

  #up(event) {
    const { pans, points, isDrag } = this.#press, box = bounds(points);
    this.#press = null;
    if (pans) return void (!isDrag && event.button === 2 && this.actions.remove(points[0]));
    if (this.tool === "corners") return this.#addCorner(points[0]);
    this.#sketch.points([]);
    if (!isDrag) this.actions.click(points[0], event);
    else if (!area(box)) return;
    else if (this.tool === "region") this.actions.finish(box);
    else if (this.tool === "box") this.actions.draw(corners(box));
    else if (points.length > 2) this.actions.draw(points);
  }

  #addCorner(point) {
    const isBack = this.#corners.length > 2 && longSide(bounds([point, this.#corners[0]])) * this.view.scale < CORNER_PX;
    if (isBack) return this.closeOutline();
    this.#corners.push(point);
    this.#sketch.setAttrs({ points: [point, ...this.#corners.toReversed()].flat(), closed: true, lineCap: "round" });
  }

  closeOutline() {
    const points = this.#corners;
    this.cancel();
    if (points.length > 2 && area(bounds(points))) this.actions.draw(points);
  }

  cancel() {
    this.#press = null;
    this.#corners = [];
    this.#sketch.points([]);
  }

  // Gives a shape handles, or takes them away.
  select(shape) {
    this.#selection.destroyChildren();
    if (!shape) return this.view.handles.batchDraw();
    const isBox = shape.points.length === 2, [x1, y1, x2, y2] = bounds(shape.points);
    const ring = isBox ? [[x1, y1], [x2, y1], [x2, y2], [x1, y2]] : shape.points;
    const line = new Konva.Line({ ...PLAIN, points: ring.flat(), closed: true, fill: "#ffffff18", draggable: true, hitStrokeWidth: HANDLE_PX });
    const commit = (points) => {
      const inside = points.map((point) => this.#inFrame(point)), box = bounds(inside);
      if (area(box)) this.actions.change(isBox ? corners(box) : inside);
      else this.select(shape);
    };
    line.on("dragend transformend", () => commit(ring.map(([x, y]) => Object.values(line.getTransform().point({ x, y })))));
    this.#selection.add(line, new Konva.Transformer({
      nodes: [line], rotateEnabled: false, keepRatio: false, flipEnabled: false, ignoreStroke: true,
      anchorSize: HANDLE_PX, padding: isBox ? 0 : 1.5 * HANDLE_PX, borderEnabled: !isBox,
    }));
    if (!isBox) this.#addCornerHandles(line, ring, commit);
  }

  #addCornerHandles(line, ring, commit) {
    const handles = new Konva.Group();
    this.#selection.add(handles);
    line.on("dragstart transformstart", () => handles.hide());
    line.on("pointerdblclick", ({ evt }) => {
      const point = this.#pointOf(evt), distances = ring.map((end, at) => distanceToEdge(point, ring.at(at - 1), end));
      commit(ring.toSpliced(distances.indexOf(Math.min(...distances)), 0, point));
    });
    for (const [at, [x, y]] of ring.entries()) {
      const handle = new Konva.Circle({ ...PLAIN, x, y, strokeWidth: 1, fill: "#fff", draggable: true });
      const moved = () => ring.with(at, [handle.x(), handle.y()]);
      handle.on("dragmove", () => line.points(moved().flat()));
      handle.on("dragend", () => commit(moved()));
      handle.on("pointerup", ({ evt }) => evt.button === 2 && ring.length > 3 && commit(ring.toSpliced(at, 1)));
      handles.add(handle);
    }
    this.rescale();
  }

  rescale() {
    const handles = this.#selection.find("Circle"), { scale } = this.view;
    // Corners that would cover their shape appear once it is zoomed in on.
    const hasRoom = longSide(bounds(handles.map((own) => [own.x(), own.y()]))) * scale > handles.length * HANDLE_PX / 2;
    for (const handle of handles) handle.setAttrs({ radius: HANDLE_PX / 2 / scale, visible: hasRoom });
  }
}
