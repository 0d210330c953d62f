// The defects of an earlier flight, beside the current photos of their towers.
const FOLLOW_UP_TEXTS = { open: "Still open", repaired: "Repaired", duplicate: "Confirmed again in this flight" };
const earlierRenderers = [];

const getWorkItemView = ({ box, region }) =>
  createSquare(getCenter(box), Math.min(getLongSide(box) * data.images.workOrderContext, getLongSide(region)));

function createEarlierCard(defect) {
  const listEntries = () => selectActive(followUps.values()).filter(entry => entry.defect === defect.key);
  const buttons = Object.entries(FOLLOW_UP_TEXTS).map(([state, text]) => createHtml("button", {
    "data-state": state,
    onclick: () => performAction(text.toLowerCase(), { followUp: { ...createEntry(listEntries()), defect: defect.key, state } }),
  }, text));
  const statements = createHtml("p", { class: "verdicts" });
  earlierRenderers.push((states, entries) => {
    for (const button of buttons) button.setAttribute("aria-pressed", button.dataset.state === states.get(defect.key));
    statements.textContent = joinParts(...(entries.get(defect.key) ?? []).map(entry =>
      `${entry.reviewer || "Unnamed reviewer"}: ${FOLLOW_UP_TEXTS[entry.state].toLowerCase()}`));
  });
  return createHtml("article", { class: "earlier-card" },
    createHtml("div", { class: "images" },
      createCrop({ url: defect.closeup, region: defect.region, view: getWorkItemView(defect) }, createFrame(defect.box), "lazy"),
      createLocator(defect.locator, defect.size_wh, defect.box, "lazy")),
    createHtml("div", { class: "facts" },
      createHtml("p", {}, createHtml("b", {}, defect.title)),
      createHtml("p", {}, joinParts(defect.severity, defect.position, defect.note)),
      createHtml("p", { class: "muted" }, joinParts(defect.photo, defect.date)),
      statements,
      createHtml("div", { class: "choices" }, buttons)));
}

function createEarlierTower([name, defects]) {
  const currentPhotos = towers.get(name)?.photos ?? [];
  const createThumbnail = photo => createHtml("button", { onclick: () => openPhoto(photo) },
    createHtml("img", { loading: "lazy", src: getReducedSource(photo).url, alt: "" }), photo.name);
  return createHtml("div", { class: "panel earlier-tower" },
    createHtml("h3", {}, name),
    createHtml("div", { class: "earlier-defects" }, defects.map(createEarlierCard)),
    createHtml("div", { class: "current-photos" }, currentPhotos.length
      ? currentPhotos.map(createThumbnail)
      : createHtml("p", { class: "alarm" }, "This flight has no photo of this tower.")));
}

function renderFollowUps() {
  const states = resolveFollowUps(followUps.values());
  const entries = Map.groupBy(selectActive(followUps.values()), entry => entry.defect);
  for (const render of earlierRenderers) render(states, entries);
  const checkedCount = data.earlierDefects.filter(defect => states.has(defect.key)).length;
  getElement("earlier-count").textContent = `${checkedCount} of ${data.earlierDefects.length} checked`;
}

function initializeEarlierDefects() {
  if (data.earlierDefects.length === 0) return;
  getElement("earlier").hidden = false;
  setChildren(getElement("earlier-towers"), [...Map.groupBy(data.earlierDefects, defect => defect.tower)].map(createEarlierTower));
  renderFollowUps();
  changeListeners.push(renderFollowUps);
}
