// One photo with its boxes: zoom, pan, select, draw and resize. The stage's coordinates are the photo's pixels.
const MIN_VIEW_PX = 20;
const MIN_BOX_PX = 3;
const CLICK_TOLERANCE_PX = 6;
const HANDLE_RADIUS_PX = matchMedia("(pointer: coarse)").matches ? 18 : 7;

const viewer = getElement("viewer");
const stage = getElement("stage");
const pointers = new Map(); // the screen position of each pressed pointer
const originalFiles = new Map(); // by base name
let viewedPhoto = null;
let stageView = [0, 0, 1, 1];
let isDrawing = false;
let gesture = null;
let draft = null; // { item, box }: a resized box that has no verdict yet
let listSelection = null; // the selected card when the viewer was opened
let original = null; // { photo, url }, after its hash was verified

const getShownBox = item => (draft?.item === item ? draft.box : item.box);
const getStageScale = () => stage.getScreenCTM().a;
const getHandleRadius = box => Math.min(HANDLE_RADIUS_PX / getStageScale(), getLongSide(box) / 5);

function toPhotoPoint([x, y]) {
  const point = new DOMPoint(x, y).matrixTransform(stage.getScreenCTM().inverse());
  return [point.x, point.y];
}

function takeDraftBox(item) {
  const box = getShownBox(item);
  if (draft?.item === item) draft = null;
  return box;
}

function isItemOnStage(item) {
  const { left, top, right, bottom } = stage.getBoundingClientRect();
  const visible = [...toPhotoPoint([left, top]), ...toPhotoPoint([right, bottom])];
  return item.photo === viewedPhoto && computeIntersection(item.box, visible) > 0;
}

function setStageView(view) {
  stageView = view;
  for (const layer of [stage, getElement("stage-images")]) layer.setAttribute("viewBox", formatViewBox(view));
  for (const handle of stage.querySelectorAll(".handle")) handle.setAttribute("r", getHandleRadius(handle.box));
}

const fitPhoto = () => setStageView([0, 0, ...viewedPhoto.size]);
const panStage = (dx, dy) => setStageView(stageView.map((value, index) => value + (index % 2 ? dy : dx)));

function zoomStage(factor, center = getCenter(stageView)) {
  const side = getLongSide(stageView) * factor;
  if (side > MIN_VIEW_PX && side < 4 * Math.max(...viewedPhoto.size)) {
    setStageView(stageView.map((value, index) => center[index % 2] + (value - center[index % 2]) * factor));
  }
}

// The original is never loaded by path: a page on disk cannot verify a file unless the user hands it over.
async function loadOriginal(photo) {
  const candidates = originalFiles.get(photo.name.split("/").at(-1)) ?? [];
  const isAtPath = file => `/${file.webkitRelativePath}`.endsWith(`/${photo.name}`);
  for (const file of candidates.toSorted((a, b) => isAtPath(b) - isAtPath(a))) {
    const content = await file.arrayBuffer();
    const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", content));
    if (photo !== viewedPhoto) return;
    if (Array.from(digest, byte => byte.toString(16).padStart(2, "0")).join("") !== photo.sha256) continue;
    const image = createHtml("img", { src: URL.createObjectURL(new Blob([content])) });
    if (!await image.decode().then(() => true, () => false)) return showMessage(`This browser cannot display the original of ${photo.name}.`);
    if (original) URL.revokeObjectURL(original.url);
    original = { photo, url: image.src };
    return renderStageImages();
  }
  if (originalFiles.size) showMessage(`The chosen folder has no unchanged original of ${photo.name}.`);
}

function renderStageImages() {
  const photo = viewedPhoto;
  const createImage = ({ url, region }) => createSvg("image", { href: url, ...getRectAttributes(region), preserveAspectRatio: "none" });
  const isOriginal = original?.photo === photo;
  const isReduced = !isOriginal && !isReducedCopyNative(photo);
  const sources = isOriginal ? [{ url: original.url, region: [0, 0, ...photo.size] }] : [getReducedSource(photo), ...photo.surroundings];
  setChildren(getElement("stage-images"), sources.map(createImage));
  getElement("resolution").textContent = isReduced
    ? `Reduced copy${photo.surroundings.length ? ", at full resolution only around findings" : ""}.`
    : isOriginal ? "Original photo, unchanged since the inspection." : "Copy at full resolution.";
  getElement("resolution").classList.toggle("alarm", isReduced);
  getElement("choose-originals").hidden = !isReduced;
}

function renderStageBoxes() {
  const item = selectedItem?.photo === viewedPhoto && viewedPhoto.items.includes(selectedItem) ? selectedItem : null;
  const createBox = other => Object.assign(
    createSvg("rect", { ...getRectAttributes(getShownBox(other)), class: other.status },
      createSvg("title", {}, `${getLabelText(other.label)}: ${getStatusText(other)}`)),
    { item: other });
  const handles = !item ? [] : [[0, 1], [2, 1], [0, 3], [2, 3]].map(([xIndex, yIndex]) => {
    const box = getShownBox(item);
    const handle = createSvg("circle", { class: "handle", cx: box[xIndex], cy: box[yIndex], r: getHandleRadius(box) });
    return Object.assign(handle, { box, fixedCorner: [box[2 - xIndex], box[4 - yIndex]] });
  });
  const largestFirst = viewedPhoto.items.toSorted((a, b) => computeArea(b.box) - computeArea(a.box));
  setChildren(stage, largestFirst.map(createBox), item && [createFrame(getShownBox(item), { class: "halo" }), createPinOutline(item)], handles);
  getElement("viewer-title").textContent = joinParts(viewedPhoto.name, viewedPhoto.problem && `unusable photo: ${viewedPhoto.problem}`,
    item && getStatusText(item), ...(item?.isDisputed ? item.verdicts.map(describeVerdict) : []));
  getElement("relabel").value = item?.label ?? "";
  getElement("relabel").disabled = !item;
  getElement("checked").setAttribute("aria-pressed", isChecked(viewedPhoto));
}

function selectOnStage(item) {
  if (draft?.item !== item) draft = null;
  selectItem(item);
  renderStageBoxes();
}

function openPhoto(photo, item = null) {
  if (!viewer.open) {
    listSelection = selectedItem;
    viewer.append(getElement("keys"));
    viewer.showModal();
  }
  if (photo !== viewedPhoto) {
    viewedPhoto = photo;
    renderStageImages();
    loadOriginal(photo);
  }
  setDrawing(false);
  if (item) setStageView(createSquare(getCenter(item.box), Math.max(3 * getLongSide(item.box), 420)));
  else fitPhoto();
  selectOnStage(item);
}

const openItem = item => item && openPhoto(item.photo, item);
const stepPhoto = offset => openPhoto(photos[viewedPhoto.index + offset] ?? viewedPhoto);

function stepBox(offset) {
  const items = viewedPhoto.items.toSorted((a, b) => a.box[0] - b.box[0]);
  const index = items.indexOf(selectedItem);
  openItem(items.at(index < 0 ? Math.min(offset, 0) : (index + offset) % items.length));
}

function setDrawing(isEnabled) {
  isDrawing = isEnabled;
  stage.classList.toggle("drawing", isEnabled);
  getElement("draw").setAttribute("aria-pressed", isEnabled);
}

const clipToPhoto = box => box.map((value, index) => Math.round(Math.max(Math.min(value, viewedPhoto.size[index % 2]), 0)));
const isValidBox = box => Math.min(...getSize(box)) >= MIN_BOX_PX;

// A new box is not judged until the reviewer gives it a state.
function addBox(box) {
  const label = data.states.find(state => getLabelStatus(state) === "unjudged") ?? data.labels[0].name;
  const probe = { ...createEntry([]), box, anchor: box, label, verdict: "added" };
  const groups = attachVerdicts(viewedPhoto.items.map(item => ({ box: item.modelBox, label: item.className })), [probe], BOLT_LABELS);
  const existing = viewedPhoto.items[groups.findIndex(group => group.length)];
  setDrawing(false);
  if (existing) {
    selectOnStage(existing);
    return showMessage("That object already has a box. Drag its corners to correct it.");
  }
  const item = getDrawnItem(viewedPhoto, box, label);
  performAction("new box", { item, verdicts: [createVerdict(item, { verdict: "added", label, box })] });
  selectOnStage(item);
}

// Stores the resized box with the item's present verdict or label. Resizing alone never decides an open finding.
function commitDraft() {
  const item = draft?.item;
  if (!item) return;
  if (!item.verdict && (isOpen(item) || DEFECT_LABELS.has(item.label))) return showMessage("The new box is stored with your verdict on this finding.");
  const verdict = item.verdict?.verdict ?? "relabelled";
  performAction("resized box", { item, verdicts: [createVerdict(item, { verdict, box: takeDraftBox(item) })] });
}

function resizeSelection(dx, dy) {
  if (!checkSelectionVisible()) return;
  const [x1, y1, x2, y2] = getShownBox(selectedItem);
  const box = clipToPhoto([x1 - dx, y1 - dy, x2 + dx, y2 + dy]);
  if (isValidBox(box)) draft = { item: selectedItem, box };
  renderStageBoxes();
}

function toggleChecked() {
  const reviewed = !isChecked(viewedPhoto);
  performAction(`${viewedPhoto.name} ${reviewed ? "checked" : "unchecked"}`, { checked: { sha256: viewedPhoto.sha256, reviewed } });
}

function handlePointerDown(event) {
  const position = [event.clientX, event.clientY];
  const { fixedCorner, item } = event.target;
  pointers.set(event.pointerId, position);
  stage.setPointerCapture(event.pointerId);
  if (pointers.size > 1) gesture = null; // a pinch
  else if (isDrawing) gesture = { start: position, corner: toPhotoPoint(position) };
  else if (fixedCorner) gesture = { start: position, corner: fixedCorner, item: selectedItem };
  else gesture = { start: position, clickedItem: item ?? null };
}

function handlePointerMove(event) {
  const previous = pointers.get(event.pointerId);
  if (!previous) return;
  const position = [event.clientX, event.clientY];
  const measureDistance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
  const other = [...pointers].find(([id]) => id !== event.pointerId)?.[1];
  pointers.set(event.pointerId, position);
  if (gesture && measureDistance(gesture.start, position) > CLICK_TOLERANCE_PX) gesture.hasMoved = true;
  if (other) {
    zoomStage(measureDistance(previous, other) / measureDistance(position, other), toPhotoPoint(other));
  } else if (gesture?.corner) {
    const point = toPhotoPoint(position);
    gesture.box = clipToPhoto(computeHull([...gesture.corner, ...gesture.corner], [...point, ...point]));
    if (gesture.item && gesture.hasMoved && isValidBox(gesture.box)) draft = { item: gesture.item, box: gesture.box };
    // The element on which a touch began must stay in the document, so only attributes change during a drag.
    const outline = stage.querySelector(".dragged") ?? stage.appendChild(createSvg("rect", { class: "dragged" }));
    populateElement(outline, getRectAttributes(gesture.box), []);
  } else {
    panStage((previous[0] - position[0]) / getStageScale(), (previous[1] - position[1]) / getStageScale());
  }
}

function handlePointerUp(event) {
  const finished = event.type === "pointerup" ? gesture : null;
  pointers.delete(event.pointerId);
  gesture = null;
  if (finished?.item && finished.hasMoved) commitDraft();
  else if (finished?.box && !finished.item && isValidBox(finished.box)) addBox(finished.box);
  else if (finished && !finished.corner && !finished.hasMoved) selectOnStage(finished.clickedItem);
  if (pointers.size === 0) renderStageBoxes();
}

function closeViewer() {
  viewer.close();
  document.body.append(getElement("keys"));
  draft = null;
  const wasOnCard = listedItems.includes(selectedItem);
  const item = wasOnCard ? selectedItem : listSelection;
  selectItem(item);
  if (gridDialog.open) return;
  prependNewItems();
  if (wasOnCard) revealItem(item);
}

function initializeViewer() {
  setChildren(getElement("relabel"), data.labels.map(({ name, text }) => createHtml("option", { value: name }, text)));
  getElement("relabel").addEventListener("change", event => submitVerdict("relabelled", event.target.value));
  getElement("original-files").addEventListener("change", ({ target }) => {
    for (const [name, files] of Map.groupBy(target.files, file => file.name)) originalFiles.set(name, files);
    loadOriginal(viewedPhoto);
  });
  stage.addEventListener("wheel", event => {
    event.preventDefault();
    zoomStage(event.deltaY > 0 ? 1.25 : 0.8, toPhotoPoint([event.clientX, event.clientY]));
  });
  stage.addEventListener("pointerdown", handlePointerDown);
  stage.addEventListener("pointermove", handlePointerMove);
  stage.addEventListener("pointerup", handlePointerUp);
  stage.addEventListener("pointercancel", handlePointerUp);
  viewer.addEventListener("keyup", event => event.key === "Shift" && commitDraft());
  // A tablet's back gesture closes the dialog without a key.
  viewer.addEventListener("close", () => !viewer.open && viewer.contains(getElement("keys")) && closeViewer());
  changeListeners.push(() => viewer.open && renderStageBoxes());
}
