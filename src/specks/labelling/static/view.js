// The frame and its shapes on a Konva stage, with zoom and pan. Lengths are in the frame's pixels.

import { query } from "/edits.js";
import { area, boxOf, centre, grown, shared } from "/geometry.js";

const OVERVIEW_PX = 1600, LONGEST_PX = 4096, MOST_ZOOM = 40, DETAIL_MS = 80;

function trace(context, points) {
  if (points.length === 2) return context.rect(...points[0], points[1][0] - points[0][0], points[1][1] - points[0][1]);
  context.moveTo(...points[0]);
  for (const point of points) context.lineTo(point[0], point[1]);
  context.closePath();
}

export class View {
  #frame = null;
  #levels = null;
  #groups = [];
  #pictures = { overview: new Konva.Image(), detail: new Konva.Image() };

  constructor(container, onMove) {
    this.stage = new Konva.Stage({ container, width: container.clientWidth, height: container.clientHeight });
    this.onMove = onMove;
    this.backdrop = new Konva.Layer({ listening: false }).add(...Object.values(this.#pictures));
    // Thousands of Konva nodes would take too long to draw, so one node draws all that is at rest.
    this.shapes = new Konva.Layer({ listening: false }).add(new Konva.Shape({ sceneFunc: (context) => this.#paint(context) }));
    this.handles = new Konva.Layer();
    this.stage.add(this.backdrop, this.shapes, this.handles);
    new ResizeObserver(() => {
      this.stage.size({ width: container.clientWidth, height: container.clientHeight });
      if (this.#frame) this.#moved();
    }).observe(container);
    container.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.zoom(event.deltaY < 0 ? 1.25 : 0.8, this.stage.getPointerPosition());
    }, { passive: false });
  }

  get scale() { return this.stage.scaleX(); }
  get whole() { return [0, 0, this.#frame.width, this.#frame.height]; }

  get visible() {
    const { x, y } = this.stage.position(), { width, height } = this.stage.size();
    return shared([-x, -y, width - x, height - y].map((value) => value / this.scale), this.whole);
  }

  // A frame of the same size keeps the zoom, so that one place can be followed through a video.
  open(frame, levels) {
    const isAlike = frame.width === this.#frame?.width && frame.height === this.#frame?.height;
    this.#frame = frame;
    for (const picture of Object.values(this.#pictures)) picture.image(null);
    if (!isAlike) this.show(this.whole);
    this.setLevels(levels);
  }

  setLevels(levels) {
    this.#levels = levels;
    this.#load("overview", this.whole, OVERVIEW_PX);
    this.#moved();
  }

  show(box) {
    const { width, height } = this.stage.size(), [x, y] = centre(box);
    const scale = Math.min(0.96 * width / (box[2] - box[0]), 0.96 * height / (box[3] - box[1]), MOST_ZOOM);
    this.#place(scale, width / 2 - x * scale, height / 2 - y * scale);
  }

  zoom(factor, at) {
    if (!this.#frame) return;
    const { x, y } = at ?? { x: this.stage.width() / 2, y: this.stage.height() / 2 };
    const least = 100 / Math.max(this.#frame.width, this.#frame.height);
    const change = Math.min(Math.max(this.scale * factor, least), MOST_ZOOM) / this.scale;
    this.#place(this.scale * change, x - (x - this.stage.x()) * change, y - (y - this.stage.y()) * change);
  }

  pan(right, down) {
    this.#place(this.scale, this.stage.x() + right, this.stage.y() + down);
  }

  #place(scale, x, y) {
    this.stage.setAttrs({ scaleX: scale, scaleY: scale, x, y });
    this.backdrop.imageSmoothingEnabled(scale < 3);
    this.#moved();
  }

  #moved() {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => {
      const box = shared(grown(this.visible, 1).map(Math.round), this.whole), dots = this.scale * devicePixelRatio;
      const longest = Math.max(this.#frame.width, this.#frame.height);
      const side = Math.ceil(Math.max(box[2] - box[0], box[3] - box[1]) * Math.min(2 * dots, 1));
      const needsDetail = longest > OVERVIEW_PX && longest * dots > OVERVIEW_PX && area(box);
      if (needsDetail) this.#load("detail", box, Math.min(side, LONGEST_PX));
      else this.#pictures.detail.setAttrs({ image: null, wanted: null });
    }, DETAIL_MS);
    this.onMove();
  }

  #load(kind, box, side) {
    const { name } = this.#frame, picture = this.#pictures[kind], image = new Image();
    const values = [["name", name], ["side", side], ...Object.entries(this.#levels), ...box.map((value) => ["box", value])];
    picture.setAttr("wanted", image);
    image.onload = () => {
      if (picture.getAttr("wanted") !== image || name !== this.#frame.name) return;
      picture.setAttrs({ image, x: box[0], y: box[1], width: box[2] - box[0], height: box[3] - box[1] });
    };
    image.src = `/api/${query("picture", values)}`;
  }

  get hasPicture() { return Boolean(this.#pictures.overview.image()); }

  // Each group is { shapes, colour, width, isDashed, fill }.
  draw(groups) {
    this.#groups = groups;
    this.shapes.batchDraw();
  }

  #paint(context) {
    if (!this.#frame) return;
    const { scale, visible: [x1, y1, x2, y2] } = this;
    for (const { shapes, colour, width = 2, isDashed, fill } of this.#groups) {
      const shown = shapes.filter((shape) => {
        const box = boxOf(shape);
        return box[2] >= x1 && box[0] <= x2 && box[3] >= y1 && box[1] <= y2;
      });
      // Lines of one dot are drawn several times faster, and a crowd is clearer in them.
      context.lineWidth = (shown.length > 300 ? 1 / devicePixelRatio : width) / scale;
      context.strokeStyle = colour;
      context.fillStyle = fill ?? colour;
      context.setLineDash(isDashed ? [4 / scale, 3 / scale] : []);
      for (const shape of shown) {
        context.beginPath();
        trace(context, shape.points);
        if (fill) context.fill();
        context.stroke();
        if (shape.suggested && !isDashed) context.fillRect(shape.points[0][0] - 2 / scale, shape.points[0][1] - 2 / scale, 4 / scale, 4 / scale);
      }
    }
  }
}
