// The work order from this browser's verdicts. report/work_items.py and work_order.html give the same text.
function createWorkItem(views) {
  const [item] = views;
  const { photo } = item;
  const fitting = findFitting(item);
  const title = LABELS.get(item.label)?.title ?? `Defect: ${item.label}`;
  const source = selectCloseupSource(item, data.images.workOrderContext);
  return {
    tower: photo.towerName,
    coordinates: photo.tower.position ?? photo.coordinates,
    coordinates_of: photo.tower.position ? "tower" : photo.coordinatesOf,
    title: fitting ? `${title} on the ${getLabelText(fitting)}` : title,
    ...combineDetails(views.map(view => view.verdict)),
    reviewers: [...new Set(views.flatMap(view => view.verdicts.map(verdict => verdict.reviewer)).filter(Boolean))],
    photo: photo.name,
    date: photo.time?.slice(0, 10),
    view_count: views.length,
    size_wh: photo.size,
    box: item.box,
    region: source.region,
    view: source.view,
    closeup: source.url,
    is_native: source.isNative,
    locator: getReducedSource(photo).url,
  };
}

function listWorkItems(followUpStates) {
  const towerRanks = new Map(data.towerOrder.map((name, index) => [name, index]));
  const getKey = item => [towerRanks.get(item.tower), [...RULES.severities, ""].indexOf(item.severity)];
  return [
    ...[...towers.values()].flatMap(tower => [...tower.defects.values()].map(createWorkItem)),
    ...data.earlierDefects.filter(defect => followUpStates.get(defect.key) === "open"),
  ].sort((a, b) => compareKeys(getKey(a), getKey(b))).map((item, index) => ({ ...item, number: index + 1 }));
}

function formatCoordinates({ coordinates, coordinates_of: source }) {
  if (!coordinates) return "No coordinates";
  const text = coordinates.map(degrees => degrees.toFixed(6)).join(", ");
  return data.coordinateSources[source] ? `${text} (${data.coordinateSources[source]})` : text;
}

function createWorkOrderEntry(item, firstItem) {
  const details = {
    Position: item.position,
    Note: item.note,
    History: item.is_earlier && "Still open from an earlier flight",
    Coordinates: `${item.coordinates}` !== `${firstItem.coordinates}` && formatCoordinates(item),
    Photo: joinParts(item.photo, item.date, item.view_count > 1 && `${item.view_count} views`, !item.is_native && "reduced copy",
      item.reviewers.length && `confirmed by ${item.reviewers.join(", ")}`),
  };
  const [x, y, right] = item.region;
  const [width, height] = item.size_wh;
  return createHtml("article", {},
    createHtml("h3", {}, createHtml("span", { class: "number" }, `${item.number}`), " ", createHtml("span", {}, `${item.tower}: ${item.title}`), " ",
      item.severity && createHtml("span", { class: `severity ${item.severity}` }, item.severity)),
    createHtml("div", { class: "images" },
      createSvg("svg", { class: "closeup", viewBox: formatViewBox(item.view ?? getWorkItemView(item)), role: "img", "aria-label": "Close-up" },
        createSvg("image", { href: item.closeup, x, y, width: right - x }), createFrame(item.box)),
      createSvg("svg", { class: "locator", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "Position in the photo" },
        createSvg("image", { href: item.locator, width, height }), createLocatorCircle(item.box, item.size_wh))),
    createHtml("dl", {}, Object.entries(details).map(([name, text]) => text && [createHtml("dt", {}, name), createHtml("dd", {}, text)])),
    createHtml("p", { class: "signature" }, createHtml("span", {}, "Repaired by"), " ", createHtml("span", {}, "Date")));
}

function openWorkOrder() {
  const states = resolveFollowUps(followUps.values());
  const towerName = getFilteredName("tower");
  const items = listWorkItems(states).filter(item => (towerName ?? item.tower) === item.tower);
  const groups = [...Map.groupBy(items, item => item.tower)];
  const { counts } = towerName === null ? summarizeFlight() : towers.get(towerName).summary;
  const openCount = counts[STATUS_RANKS.suspected] + counts[STATUS_RANKS.review];
  const uncheckedCount = data.earlierDefects.filter(defect => (towerName ?? defect.tower) === defect.tower && !states.has(defect.key)).length;
  const { title, dates, isPartial } = getElement("work-order").dataset;
  const cautions = [
    towerName !== null && `Only tower ${towerName}, as chosen in the report's filter.`,
    isPartial && "Partial inspection: some photos were not inspected.",
    openCount && `Findings still to be reviewed, and not listed here: ${openCount}`,
    uncheckedCount && `Earlier defects still to be checked, and not listed here: ${uncheckedCount}`,
  ];
  setChildren(getElement("work-order"),
    createHtml("header", {},
      createHtml("h1", {}, `Work order: ${title}`),
      createHtml("p", {}, joinParts(dates && `Flown ${dates}`, `Defects: ${items.length}`, `Towers: ${groups.length}`)),
      cautions.filter(Boolean).map(text => createHtml("p", { class: "caution" }, text))),
    groups.map(([name, entries]) => createHtml("section", {},
      createHtml("h2", {}, createHtml("span", {}, name), " ", createHtml("small", {}, formatCoordinates(entries[0]))),
      entries.map(entry => createWorkOrderEntry(entry, entries[0])))),
    items.length === 0 && createHtml("p", {}, "No defect has been confirmed."));
  setWorkOrderVisible(true);
}

function setWorkOrderVisible(isVisible) {
  getElement("work-order-view").hidden = !isVisible;
  getElement("report-view").hidden = isVisible;
  getElement("keys").hidden = isVisible;
  window.scrollTo(0, 0);
}

async function printPage() {
  const isWorkOrder = !getElement("work-order-view").hidden;
  if (!isWorkOrder) appendCards(MAX_PRINTED_CARDS);
  const elements = document.querySelectorAll(isWorkOrder ? "#work-order image" : "#report-view img");
  await Promise.all([...elements].map(element => new Promise(resolve => {
    element.loading = "eager";
    createHtml("img", { onload: resolve, onerror: resolve, src: element.getAttribute("href") ?? element.src });
  })));
  print();
}
