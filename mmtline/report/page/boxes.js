// Geometry of [x1, y1, x2, y2] boxes in photo pixels.
const getSize = ([x1, y1, x2, y2]) => [x2 - x1, y2 - y1];
const getCenter = ([x1, y1, x2, y2]) => [(x1 + x2) / 2, (y1 + y2) / 2];
const getLongSide = box => Math.max(...getSize(box));
const computeArea = ([x1, y1, x2, y2]) => Math.max(x2 - x1, 0) * Math.max(y2 - y1, 0);
const computeIntersection = (a, b) =>
  computeArea([Math.max(a[0], b[0]), Math.max(a[1], b[1]), Math.min(a[2], b[2]), Math.min(a[3], b[3])]);
const computeHull = (a, b) => [Math.min(a[0], b[0]), Math.min(a[1], b[1]), Math.max(a[2], b[2]), Math.max(a[3], b[3])];
const expandBox = (box, margin) => box.map((value, index) => (index < 2 ? value - margin : value + margin));
const createSquare = ([x, y], side) => expandBox([x, y, x, y], side / 2);
const formatViewBox = box => [box[0], box[1], ...getSize(box)].join(" ");
const getRectAttributes = ([x1, y1, x2, y2]) => ({ x: x1, y: y1, width: x2 - x1, height: y2 - y1 });

function computeIou(a, b) {
  const intersection = computeIntersection(a, b);
  return intersection / Math.max(computeArea(a) + computeArea(b) - intersection, 1e-9);
}
