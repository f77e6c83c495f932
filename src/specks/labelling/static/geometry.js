// A box is [x1, y1, x2, y2]. A shape's points are a box's two corners, or an outline's three or more.

export function bounds(points) {
  const box = [Infinity, Infinity, -Infinity, -Infinity];
  for (const [x, y] of points) {
    box[0] = Math.min(box[0], x);
    box[1] = Math.min(box[1], y);
    box[2] = Math.max(box[2], x);
    box[3] = Math.max(box[3], y);
  }
  return box;
}

const known = new WeakMap(); // Shapes never change, so their boxes are kept.
export const boxOf = (shape) => known.get(shape) ?? known.set(shape, bounds(shape.points)).get(shape);

export const corners = ([x1, y1, x2, y2]) => [[x1, y1], [x2, y2]];
export const centre = ([x1, y1, x2, y2]) => [(x1 + x2) / 2, (y1 + y2) / 2];
export const longSide = ([x1, y1, x2, y2]) => Math.max(x2 - x1, y2 - y1);
export const shortSide = ([x1, y1, x2, y2]) => Math.min(x2 - x1, y2 - y1);
export const area = ([x1, y1, x2, y2]) => Math.max(x2 - x1, 0) * Math.max(y2 - y1, 0);
export const grown = ([x1, y1, x2, y2], by) => [x1 - by, y1 - by, x2 + by, y2 + by];
export const holds = ([x1, y1, x2, y2], [x, y]) => x1 <= x && x <= x2 && y1 <= y && y <= y2;
export const shared = (a, b) => [Math.max(a[0], b[0]), Math.max(a[1], b[1]), Math.min(a[2], b[2]), Math.min(a[3], b[3])];

export function iou(a, b) {
  const both = area(shared(a, b));
  return both / (area(a) + area(b) - both);
}

export function distanceToEdge([x, y], [x1, y1], [x2, y2]) {
  const dx = x2 - x1, dy = y2 - y1;
  const along = Math.min(Math.max(((x - x1) * dx + (y - y1) * dy) / (dx * dx + dy * dy || 1), 0), 1);
  return Math.hypot(x1 + along * dx - x, y1 + along * dy - y);
}

// Returns the smallest shape at a point, or within `slack` of it.
export function shapeAt(shapes, point, slack) {
  const [x, y] = point;
  const isOn = ({ points }) => {
    let isInside = points.length === 2;
    for (const [at, a] of isInside ? [] : points.entries()) {
      const b = points.at(at - 1);
      if (distanceToEdge(point, a, b) <= slack) return true;
      if (a[1] > y !== b[1] > y && x < a[0] + ((b[0] - a[0]) * (y - a[1])) / (b[1] - a[1])) isInside = !isInside;
    }
    return isInside;
  };
  const near = shapes.filter((shape) => holds(grown(boxOf(shape), slack), point) && isOn(shape));
  return near.sort((a, b) => area(boxOf(a)) - area(boxOf(b)))[0];
}

// Returns a test of whether a box lies on one of these, which looks only at those nearby.
export function overlapTest(boxes, leastIou) {
  const cells = new Map(), cell = (value) => Math.floor(value / 128);
  for (const box of boxes) {
    for (let x = cell(box[0]); x <= cell(box[2]); x++) {
      for (let y = cell(box[1]); y <= cell(box[3]); y++) {
        const key = x * 65536 + y;
        cells.get(key)?.push(box) ?? cells.set(key, [box]);
      }
    }
  }
  return (box) => {
    const [x, y] = centre(box).map(cell);
    return cells.get(x * 65536 + y)?.some((other) => iou(box, other) >= leastIou) ?? false;
  };
}
