// Commands, and the keys and buttons that run them. A button names its command in `data-command`.
function showAdjacentFinding(offset) {
  if (gridDialog.open) {
    const items = [...gridTiles.keys()];
    return openItem(items[items.indexOf(selectedItem) + offset]);
  }
  moveSelection(offset);
  if (viewer.open) openItem(selectedItem);
}

const panByFraction = (x, y) => panStage(x * getLongSide(stageView) / 5, y * getLongSide(stageView) / 5);

function addCenteredBox() {
  const box = clipToPhoto(createSquare(getCenter(stageView), getLongSide(stageView) / 6));
  if (isDrawing && isValidBox(box)) addBox(box);
}

const COMMANDS = {
  previous: () => showAdjacentFinding(-1),
  next: () => showAdjacentFinding(1),
  confirm: () => submitVerdict("confirmed"),
  reject: () => submitVerdict("rejected"),
  remove: () => submitVerdict("removed"),
  reopen: () => submitVerdict("cleared"),
  ...Object.fromEntries(data.states.map((state, index) => [`state-${index + 1}`, () => submitVerdict("relabelled", state)])),
  details: editDetails,
  undo: () => stepHistory(true),
  redo: () => stepHistory(false),
  mark: toggleMark,
  join: joinMarkedItems,
  "clear-marks": clearMarks,
  photo: () => openItem(selectedItem),
  save: saveVerdicts,
  load: () => getElement("load-file").click(),
  print: printPage,
  more: () => appendCards(cards.size + CARDS_PER_PAGE),
  disputes: () => showFiltered({ status: "disputed" }),
  "hide-boxes": () => toggleImageOption("hide-boxes"),
  "lift-shadows": () => toggleImageOption("lift-shadows"),
  "cancel-details": () => getElement("details").close(),
  "work-order": openWorkOrder,
  "close-work-order": () => setWorkOrderVisible(false),

  grid: openGrid,
  accept: acceptGridPage,
  "close-grid": () => gridDialog.close(),
  "tile-photo": openFocusedTile,
  "tile-left": () => moveGridFocus(-1),
  "tile-right": () => moveGridFocus(1),
  "tile-up": () => moveGridFocus(-gridColumnCount),
  "tile-down": () => moveGridFocus(gridColumnCount),

  draw: () => setDrawing(!isDrawing),
  "draw-centered": addCenteredBox,
  fit: fitPhoto,
  checked: toggleChecked,
  "previous-photo": () => stepPhoto(-1),
  "next-photo": () => stepPhoto(1),
  "previous-box": () => stepBox(-1),
  "next-box": () => stepBox(1),
  "zoom-in": () => zoomStage(0.7),
  "zoom-out": () => zoomStage(1 / 0.7),
  "pan-left": () => panByFraction(-1, 0),
  "pan-right": () => panByFraction(1, 0),
  "pan-up": () => panByFraction(0, -1),
  "pan-down": () => panByFraction(0, 1),
  narrow: () => resizeSelection(-1, 0),
  widen: () => resizeSelection(1, 0),
  shorten: () => resizeSelection(0, -1),
  heighten: () => resizeSelection(0, 1),
  originals: () => getElement("original-files").click(),
  escape: () => (isDrawing ? setDrawing(false) : closeViewer()),
  "close-viewer": closeViewer,
};
// Only these run again while a key is held, or on the second click of a double click.
const REPEATABLE_COMMAND = /^(previous|next|zoom|pan|tile-(left|right|up|down)|narrow|widen|shorten|heighten|more)/;

const COMMON_KEYS = {
  u: "undo", "ctrl+z": "undo", y: "redo", "ctrl+y": "redo", "ctrl+shift+z": "redo", s: "save", h: "hide-boxes", l: "lift-shadows",
};
const FINDING_KEYS = {
  ...COMMON_KEYS,
  k: "previous", j: "next", c: "confirm", x: "reject", delete: "remove", backspace: "remove", o: "reopen", d: "details", m: "mark", g: "join",
  ...Object.fromEntries(data.states.slice(0, 9).map((_, index) => [index + 1, `state-${index + 1}`])),
};
const KEYS = {
  list: { ...FINDING_KEYS, arrowleft: "previous", arrowright: "next", enter: "photo", r: "grid", escape: "clear-marks" },
  grid: {
    ...COMMON_KEYS, a: "accept", enter: "tile-photo",
    arrowleft: "tile-left", arrowright: "tile-right", arrowup: "tile-up", arrowdown: "tile-down",
  },
  viewer: {
    ...FINDING_KEYS, n: "draw", enter: "draw-centered", 0: "fit", f: "checked", escape: "escape",
    pageup: "previous-photo", pagedown: "next-photo", ",": "previous-box", ".": "next-box", "+": "zoom-in", "=": "zoom-in", "-": "zoom-out",
    arrowleft: "pan-left", arrowright: "pan-right", arrowup: "pan-up", arrowdown: "pan-down",
    "shift+arrowleft": "narrow", "shift+arrowright": "widen", "shift+arrowup": "heighten", "shift+arrowdown": "shorten",
  },
  workOrder: { escape: "close-work-order" },
  details: {},
};

function getActiveKeys() {
  if (getElement("details").open) return KEYS.details;
  if (viewer.open) return KEYS.viewer;
  if (gridDialog.open) return KEYS.grid;
  return getElement("work-order-view").hidden ? KEYS.list : KEYS.workOrder;
}

function runCommand(name, isRepeated) {
  if (!isRepeated || REPEATABLE_COMMAND.test(name)) COMMANDS[name]();
}

let isUsingPointer = false;

function handleKeyDown(event) {
  isUsingPointer = false;
  const key = event.key.toLowerCase();
  const prefix = event.ctrlKey || event.metaKey ? "ctrl+" : "";
  const keys = getActiveKeys();
  const command = (event.shiftKey && keys[`${prefix}shift+${key}`]) || keys[prefix + key];
  const isEditing = event.target.matches("select, input, textarea");
  const isActivating = (key === "enter" || key === " ") && event.target.matches("button, summary, a");
  if (isActivating && event.repeat) return event.preventDefault();
  if (!command || event.altKey || (isEditing && key !== "escape") || (isActivating && !event.target.matches(".toggle"))) return;
  event.preventDefault();
  runCommand(command, event.repeat);
}

function initializeControls() {
  setChildren(getElement("states"), data.states.map((state, index) =>
    createHtml("button", { "data-command": `state-${index + 1}` }, index < 9 && createHtml("kbd", {}, `${index + 1}`), " ", getLabelText(state))));
  document.addEventListener("keydown", handleKeyDown);
  document.addEventListener("pointerdown", () => { isUsingPointer = true; });
  // A control that kept the focus after a click would consume the next key.
  document.addEventListener("click", event => {
    const button = event.target.closest("button");
    if (event.detail) button?.blur();
    if (button?.dataset.command) runCommand(button.dataset.command, event.detail > 1);
  });
  document.addEventListener("change", ({ target }) => isUsingPointer && target.matches("select") && target.blur());
  getElement("message").addEventListener("click", ({ target }) => target.hidePopover());
  getElement("load-file").addEventListener("change", async ({ target }) => {
    await loadVerdicts([...target.files]);
    target.value = "";
  });
  getElement("reviewer").value = reviewer.name;
  getElement("reviewer").addEventListener("change", ({ target }) => setReviewerName(target.value));
  getElement("reviewer").addEventListener("keydown", event => {
    if (event.key !== "Enter") return;
    event.stopPropagation();
    event.target.blur();
  });
  const updateKeyBarHeight = () => document.documentElement.style.setProperty("--key-bar-height", `${getElement("keys").offsetHeight}px`);
  updateKeyBarHeight();
  new ResizeObserver(updateKeyBarHeight).observe(getElement("keys"));
  const renderSavedState = () => {
    getElement("saved").textContent = hasUnsavedChanges ? "Verdicts are kept in this browser. Save them to update the tables." : "";
  };
  renderSavedState();
  changeListeners.push(renderSavedState);
}

initializeStore();
initializeControls();
initializeOverview();
initializeEarlierDefects();
initializeCards();
initializeGrid();
initializeViewer();
