// Grid review: one screen of close-ups, on which the reviewer marks the exceptions and dismisses the rest.
const GRID_PAGE_SIZES = [24, 12, 6];
const MIN_TILE_PX = 100;
// A page cannot be accepted sooner, so that a key pressed twice does not dismiss a page that nobody saw.
const MIN_PAGE_VIEW_MS = 500;
// A click advances a tile through these marks.
const NEXT_MARKS = { "": "defect", defect: "unsure", unsure: "" };
const MARK_TEXTS = { "": "", defect: "Defect", unsure: "Keep open" };

const gridDialog = getElement("grid");
const gridTiles = new Map();
const gridMarks = new Map(); // kept after a page is accepted, so that Undo restores them
const deferredItems = new Set();
let gridColumnCount = 1;
let gridRenderTime = 0;

// Returns the column count that gives `tileCount` square tiles the longest side, and that side.
function computeGridLayout(tileCount) {
  const { clientWidth, clientHeight } = getElement("grid-area");
  const layouts = Array.from({ length: tileCount }, (_, index) => {
    const columnCount = index + 1;
    return { columnCount, side: Math.floor(Math.min(clientWidth / columnCount, clientHeight / Math.ceil(tileCount / columnCount))) };
  });
  return layouts.reduce((best, layout) => (layout.side > best.side ? layout : best));
}

function layOutGrid() {
  const { columnCount, side } = computeGridLayout(Math.max(gridTiles.size, GRID_PAGE_SIZES.at(-1)));
  gridColumnCount = columnCount;
  getElement("tiles").style.gridTemplateColumns = `repeat(${columnCount}, ${side}px)`;
}

function renderTileState(item) {
  const tile = gridTiles.get(item);
  const mark = isUndecided(item) ? gridMarks.get(item) ?? "" : "decided";
  tile.dataset.mark = mark;
  tile.querySelector(".mark").textContent = MARK_TEXTS[mark] ?? getStatusText(item);
}

function createTile(item) {
  const advanceMark = () => {
    gridMarks.set(item, NEXT_MARKS[gridMarks.get(item) ?? ""]);
    renderTileState(item);
    renderGridFooter();
  };
  const caption = joinParts(item.noPinScore > 0 && formatPercent(item.noPinScore), !BOLT_LABELS.has(item.label) && getLabelText(item.label), item.photo.towerName);
  return createHtml("div", { class: `tile ${item.status}` },
    createHtml("button", { class: "toggle", onclick: advanceMark, title: item.photo.name },
      createCloseup(item), createHtml("span", { class: "caption" }, caption), createHtml("span", { class: "mark" })),
    createHtml("button", { class: "enlarge", tabindex: -1, "aria-label": "Open the photo", onclick: () => openItem(item) }, "⤢"));
}

const listUndecidedTiles = () => [...gridTiles.keys()].filter(isUndecided);

function renderGridFooter() {
  const countMarks = mark => listUndecidedTiles().filter(item => (gridMarks.get(item) ?? "") === mark).length;
  const defectCount = countMarks("defect");
  getElement("accept-text").textContent = `${defectCount ? `Confirm ${defectCount}, dismiss` : "Dismiss"} ${countMarks("")} as no defect`;
  getElement("accept").disabled = gridTiles.size === 0;
}

function renderGridPage() {
  const hadFocus = getElement("tiles").contains(document.activeElement);
  const pageSize = GRID_PAGE_SIZES.find(size => computeGridLayout(size).side >= MIN_TILE_PX) ?? GRID_PAGE_SIZES.at(-1);
  const openItems = filterItems(isOpen);
  const items = openItems.filter(item => !item.isDisputed && !deferredItems.has(item)).slice(0, pageSize);
  gridRenderTime = Date.now();
  gridTiles.clear();
  for (const item of items) gridTiles.set(item, createTile(item));
  setChildren(getElement("tiles"), [...gridTiles.values()]);
  items.forEach(renderTileState);
  getElement("grid-done").hidden = items.length > 0;
  getElement("grid-done").textContent = openItems.length
    ? `${formatCount(openItems.length)} findings were kept open or are disputed. Close the grid to decide them one by one.`
    : "No open finding matches the filters. Close the grid, and save your verdicts.";
  renderGridFooter();
  layOutGrid();
  if (hadFocus) (getElement("tiles").querySelector("button") ?? getElement("grid-area")).focus();
}

function acceptGridPage() {
  const getImage = item => gridTiles.get(item).querySelector("img");
  const items = listUndecidedTiles();
  if (Date.now() - gridRenderTime < MIN_PAGE_VIEW_MS || !items.every(item => getImage(item).complete)) {
    return showMessage("This page was not accepted, because it had only just appeared.");
  }
  const verdicts = [];
  let decidedCount = 0;
  for (const item of items) {
    const mark = gridMarks.get(item);
    if (mark === "unsure" || getImage(item).naturalWidth === 0) {
      deferredItems.add(item);
    } else {
      verdicts.push(...createCardVerdicts(item, { verdict: mark === "defect" ? "confirmed" : "rejected" }));
      decidedCount++;
    }
  }
  if (decidedCount) performAction(`a page of ${decidedCount} findings`, { item: items[0], verdicts });
  renderGridPage();
}

const getFocusedTileIndex = () => [...gridTiles.values()].findIndex(tile => tile.contains(document.activeElement));

function moveGridFocus(offset) {
  const index = getFocusedTileIndex();
  [...gridTiles.values()][index < 0 ? 0 : index + offset]?.querySelector("button").focus();
}

function openFocusedTile() {
  const item = [...gridTiles.keys()][getFocusedTileIndex()];
  if (item) openItem(item);
}

function openGrid() {
  deferredItems.clear();
  gridDialog.showModal();
  getElement("grid-tower").textContent = getFilteredName("tower") ?? "";
  renderGridPage();
}

function initializeGrid() {
  new ResizeObserver(layOutGrid).observe(getElement("grid-area"));
  gridDialog.addEventListener("close", () => {
    gridTiles.clear();
    selectedItem = null;
    applyFilters();
    revealItem(selectedItem);
  });
  changeListeners.push(() => {
    [...gridTiles.keys()].forEach(renderTileState);
    renderGridFooter();
  });
}
