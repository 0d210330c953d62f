// Close-ups and locators. An image source is { url, region }, where `region` is the box that the whole file covers.
const getReducedSource = photo => ({ url: `photos/${photo.id}.jpg`, region: [0, 0, ...photo.size] });
const isReducedCopyNative = photo => Math.max(...photo.size) <= data.images.reducedPx;
const getTileView = item => createSquare(getCenter(item.modelBox), getLongSide(item.modelBox) * data.images.closeupContext);

// Returns the native-resolution source that holds `box` and most of `view`, or undefined.
function findSurroundings(photo, box, view) {
  const margin = 1; // regions are whole pixels
  return photo.surroundings.filter(({ region }) => `${computeHull(expandBox(region, margin), box)}` === `${expandBox(region, margin)}`)
    .sort((a, b) => computeIntersection(b.region, view) - computeIntersection(a.region, view))[0];
}

// The sheet's height follows from its width, so `region` has no meaningful y2.
function getSheetSource(item) {
  const columnCount = data.images.sheetColumns;
  const view = getTileView(item);
  const side = getLongSide(view);
  const x = view[0] - (item.tile % columnCount) * side;
  const y = view[1] - Math.floor(item.tile / columnCount) * side;
  return { url: `photos/${item.photo.id}.closeups.jpg`, region: [x, y, x + columnCount * side, y], view };
}

// Returns the sharpest source for a square of `context` box lengths around `item`, with that square as its `view`.
function selectCloseupSource(item, context, otherEnd = null) {
  const box = otherEnd ? computeHull(item.box, otherEnd.box) : item.box;
  const view = createSquare(getCenter(box), Math.max(getLongSide(item.box) * context, getLongSide(box) * 1.3));
  const surroundings = findSurroundings(item.photo, box, view);
  if (surroundings) return { ...surroundings, view, isNative: true };
  const isNative = isReducedCopyNative(item.photo);
  if (item.tile >= 0 && !otherEnd && !isNative) return { ...getSheetSource(item), isNative };
  return { ...getReducedSource(item.photo), view, isNative };
}

// Returns a square element that shows `view` of a source, under SVG `shapes` in photo pixels.
function createCrop({ url, region, view }, shapes, loading = "eager") {
  const toPercent = length => `${100 * length / getLongSide(view)}%`;
  const style = `left:${toPercent(region[0] - view[0])};top:${toPercent(region[1] - view[1])};width:${toPercent(region[2] - region[0])}`;
  return createHtml("div", { class: "crop" },
    createHtml("img", { loading, src: url, alt: "", style, draggable: false }),
    createSvg("svg", { viewBox: formatViewBox(view), class: "overlay" }, shapes));
}

// The frame lies outside the box, so that it never covers a pin.
const createFrame = (box, attributes = {}) => createSvg("rect", { ...getRectAttributes(expandBox(box, getLongSide(box) / 8)), ...attributes });
const createPinOutline = item => item.pinOutline && createSvg("path", { d: item.pinOutline, class: "pin" });

function createCloseup(item) {
  const { otherEnd } = item;
  const shapes = [createFrame(item.box), createPinOutline(item), otherEnd && createFrame(otherEnd.box, { class: "other-end" })];
  return createCrop(selectCloseupSource(item, data.images.closeupContext, otherEnd), shapes);
}

function createLocatorCircle(box, [width]) {
  const [cx, cy] = getCenter(box);
  return createSvg("circle", { cx, cy, r: Math.max(width / 24, getLongSide(box) * 0.7) });
}

const createLocator = (url, size, box, loading = "eager") => createHtml("div", { class: "overview-image" },
  createHtml("img", { loading, src: url, alt: "" }),
  createSvg("svg", { viewBox: `0 0 ${size.join(" ")}` }, createLocatorCircle(box, size)));

function toggleImageOption(name) {
  const isEnabled = document.body.classList.toggle(name);
  for (const button of document.querySelectorAll(`[data-command="${name}"]`)) button.setAttribute("aria-pressed", isEnabled);
}
