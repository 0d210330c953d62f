// The filters, the cards and the selection. A verdict never reorders the list or removes its card.
const CARDS_PER_PAGE = 48;
const MAX_PRINTED_CARDS = 600;
const DEFAULT_FILTERS = { status: "findings", tower: "", className: "", label: "", confidence: "0" };
const STATUS_FILTERS = new Map([
  ["findings", ["Defects and open findings", item => isFindingStatus(item.status)]],
  ["open", ["Open findings", isOpen]],
  ["disputed", ["Disagreements", item => item.isDisputed]],
  ...data.statuses.map(status => [status, [STATUS_TEXTS[status], item => item.status === status]]),
  ["", ["Everything", () => true]],
]);
const VERDICT_TEXTS = { confirmed: "defect", rejected: "no defect", removed: "nothing there", cleared: "verdict withdrawn" };

const cards = new Map();
const markedItems = new Set();
let listedItems = [];
let selectedItem = null;

const getFilterInput = name => getElement("filters").elements.namedItem(name);
const getFilters = () => Object.fromEntries(Object.keys(DEFAULT_FILTERS).map(name => [name, getFilterInput(name).value]));
// An option's value is "=NAME", so that no name can be mistaken for "all".
const getFilteredName = name => (getFilterInput(name).value ? getFilterInput(name).value.slice(1) : null);

function describeVerdict({ reviewer: name, verdict, label }) {
  return `${name || "Unnamed reviewer"}: ${VERDICT_TEXTS[verdict] ?? getLabelText(label)}`;
}

const getStatusText = item => (item.isDisputed ? "Reviewers disagree" : STATUS_TEXTS[item.status]);

function createCard(item) {
  const { photo, verdict } = item;
  const createLine = (...parts) => createHtml("p", { class: "muted" }, joinParts(...parts));
  const fitting = findFitting(item);
  const viewCount = listJoinedItems(item).length;
  const onclick = () => (item === selectedItem ? openItem(item) : selectItem(item));
  const card = createHtml("article", { class: `card ${item.status}`, onclick },
    createHtml("div", { class: "images" }, createCloseup(item), createLocator(getReducedSource(photo).url, photo.size, item.box)),
    createHtml("div", { class: "facts" },
      createHtml("p", { class: "headline" }, createHtml("span", { class: "badge" }, getStatusText(item)), createHtml("b", {}, photo.towerName)),
      createHtml("p", {}, createHtml("b", {}, getLabelText(item.label)), fitting && ` on ${getLabelText(fitting)}`),
      (verdict || item.isDisputed) && createHtml("p", { class: "verdicts" }, joinParts(...item.verdicts.map(describeVerdict))),
      verdict && createHtml("p", { class: "details" }, joinParts(verdict.severity, verdict.position, verdict.note)),
      createLine(item.noPinScore > 0 && `no-pin score ${formatPercent(item.noPinScore)}`,
        !item.noPinScore && item.confidence !== null && `confidence ${formatPercent(item.confidence)}`,
        !verdict && item.reason, item.otherEnd && "dashed: probably its head",
        viewCount > 1 && `joined: ${viewCount} views of one defect`, markedItems.has(item) && "marked to join"),
      createLine(photo.name, photo.time?.replace("T", " ").slice(0, 16), photo.problem && `unusable photo: ${photo.problem}`),
      photo.camera && createLine(`camera ${photo.camera.map(degrees => degrees.toFixed(6)).join(", ")}`)));
  card.classList.toggle("selected", item === selectedItem);
  card.classList.toggle("marked", markedItems.has(item));
  cards.set(item, card);
  return card;
}

function renderCard(item) {
  cards.get(item)?.replaceWith(createCard(item));
}

function appendCards(totalCount) {
  populateElement(getElement("cards"), {}, listedItems.slice(cards.size, totalCount).map(createCard));
  getElement("more").hidden = cards.size === listedItems.length;
  getElement("empty").hidden = listedItems.length > 0;
  const prefix = cards.size < listedItems.length ? `first ${formatCount(cards.size)} of ` : "";
  getElement("count").textContent = `${prefix}${formatCount(listedItems.length)}`;
}

function setListedItems(items) {
  listedItems = items;
  cards.clear();
  getElement("cards").replaceChildren();
  appendCards(Math.max(CARDS_PER_PAGE, items.indexOf(selectedItem) + 1));
}

function selectItem(item) {
  cards.get(selectedItem)?.classList.remove("selected");
  selectedItem = item;
  cards.get(selectedItem)?.classList.add("selected");
  if (listedItems.includes(item)) updateSession({ selection: getItemKey(item) });
}

// Selects `item` and scrolls to its card, which is added if the filters exclude it.
function revealItem(item) {
  if (!item) return;
  if (!listedItems.includes(item)) {
    selectedItem = item;
    setListedItems([item, ...listedItems]);
  }
  if (!cards.has(item)) appendCards(listedItems.indexOf(item) + CARDS_PER_PAGE);
  selectItem(item);
  cards.get(item).scrollIntoView({ block: "nearest" });
}

function moveSelection(offset) {
  revealItem(listedItems[Math.max(Math.min(listedItems.indexOf(selectedItem) + offset, listedItems.length - 1), 0)]);
}

// Returns whether most of the selected card's close-up is on screen, and loaded.
function isSelectionVisible() {
  const closeup = cards.get(selectedItem)?.querySelector(".crop");
  if (!closeup?.querySelector("img").complete) return false;
  const { top, bottom, height } = closeup.getBoundingClientRect();
  return top >= -height / 4 && bottom <= getElement("keys").getBoundingClientRect().top + height / 4;
}

// Returns the items that satisfy `matchesStatus` and the other filters, worst first.
function filterItems(matchesStatus) {
  const [towerName, className, label] = ["tower", "className", "label"].map(getFilteredName);
  const minConfidence = getFilterInput("confidence").value / 100;
  const isMatch = item => matchesStatus(item) && (className ?? item.className) === item.className && (label ?? item.label) === item.label
    && (item.verdicts.length > 0 || item.confidence >= minConfidence);
  const filteredPhotos = towerName === null ? photos : towers.get(towerName).photos;
  return filteredPhotos.flatMap(photo => photo.items.filter(item => isMatch(item) && !(isOnOtherCard(item) && isMatch(item.mainEnd))))
    .sort(compareItems);
}

const listFilteredItems = () => filterItems(STATUS_FILTERS.get(getFilterInput("status").value)[1]);

function applyFilters() {
  updateSession({ filters: getFilters() });
  const items = listFilteredItems();
  if (!items.includes(selectedItem)) selectedItem = items[0] ?? null;
  setListedItems(items);
  selectItem(selectedItem);
  const captions = [...getElement("filters").querySelectorAll("select")].map(select => select.value && select.selectedOptions[0].text);
  const confidence = Number(getFilterInput("confidence").value);
  getElement("filter-text").textContent = joinParts(...captions, confidence && `confidence from ${confidence}%`);
}

// Adds the items that have come to match the filters at the start of the list, and keeps the order of the others.
function prependNewItems() {
  const listed = new Set(listedItems);
  const added = listFilteredItems().filter(item => !listed.has(item));
  if (added.length) setListedItems([...added, ...listedItems]);
}

function setFilters(values) {
  for (const [name, defaultValue] of Object.entries(DEFAULT_FILTERS)) {
    const input = getFilterInput(name);
    input.value = values[name] ?? defaultValue;
    if (input.selectedIndex < 0) input.value = defaultValue; // a later run has no such option
  }
  applyFilters();
}

// Resets every filter but those in `values`, and scrolls to the list.
function showFiltered(values) {
  selectedItem = null;
  setFilters(values);
  getElement("findings").scrollIntoView();
}

function initializeCards() {
  const createOption = (value, text) => createHtml("option", { value }, text);
  const setNames = (name, names, format) =>
    setChildren(getFilterInput(name), createOption("", "all"), names.map(value => createOption(`=${value}`, format(value))));
  setChildren(getFilterInput("status"), [...STATUS_FILTERS].map(([value, [text]]) => createOption(value, text)));
  setNames("tower", [...towers.keys()], name => name);
  setNames("className", [...data.boltClasses, ...[...LABELS.keys()].filter(name => !BOLT_LABELS.has(name))], getLabelText);
  setNames("label", data.states, getLabelText);
  const restoredItem = findItem(session.selection);
  const isReload = session.filters !== undefined;
  setFilters(session.filters ?? {});
  if (isReload && (restoredItem !== selectedItem || session.undoStack.length)) {
    history.scrollRestoration = "manual";
    revealItem(restoredItem);
  }
  getElement("filters").addEventListener("input", applyFilters);
  getElement("filters").addEventListener("submit", event => event.preventDefault());
  window.addEventListener("beforeprint", () => getElement("work-order-view").hidden && appendCards(MAX_PRINTED_CARDS));
  changeListeners.push(changedPhotos => {
    // A verdict also changes the cards of its joined views, and of the bolts on a corrected fitting.
    const changed = new Set(changedPhotos);
    for (const item of [...cards.keys()]) if (changed.has(item.photo) || item.verdict?.defect) renderCard(item);
  });
}
