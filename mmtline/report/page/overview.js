// The totals, the table of towers, the plan and the list of photos.
const TOTAL_CAPTIONS = {
  confirmed: "confirmed defects", suspected: "suspected defects", review: "more to review",
  unjudged: "bolts not judged", healthy: "healthy bolts",
};
const COUNTED_STATUSES = Object.keys(TOTAL_CAPTIONS);
const METRES_PER_DEGREE = 111_200;
// Thumbnails for hundreds of towers would slow down every repaint.
const MAX_TOWERS_WITH_THUMBNAILS = 40;
const towerRows = new Map();
const planDots = new Map();
const photoLists = new Map();

const formatProgress = ({ reviewedCount, cardCount }) => `${formatCount(reviewedCount)} of ${formatCount(cardCount)}`;

// Green requires that everything was seen, by calibrated models or by a reviewer.
function getSummaryColor({ counts }, ownPhotos, isComplete) {
  const worst = data.findingStatuses.find(status => counts[STATUS_RANKS[status]]);
  if (worst) return worst;
  if (!isComplete) return "incomplete";
  return counts[STATUS_RANKS.healthy] && (data.isCalibrated || ownPhotos.every(isChecked)) ? "healthy" : "unjudged";
}

const getPhotoColor = photo => getSummaryColor(summarizePhoto(photo), [photo], !photo.problem);

function renderTotals() {
  const summary = summarizeFlight();
  for (const [index, status] of COUNTED_STATUSES.entries()) {
    getElement("totals").children[index].firstChild.textContent = formatCount(summary.counts[STATUS_RANKS[status]]);
  }
  for (const element of document.querySelectorAll(".progress-text")) element.textContent = `${formatProgress(summary)} reviewed`;
  Object.assign(getElement("progress"), { max: summary.cardCount || 1, value: summary.reviewedCount });
  getElement("disputes").hidden = summary.disputedCount === 0;
  getElement("dispute-count").textContent = formatCount(summary.disputedCount);
}

function createTowerRow(tower) {
  const { summary, coverage } = tower;
  const thumbnails = summary.findings.slice(0, tower.rank < MAX_TOWERS_WITH_THUMBNAILS ? 3 : 0).map(item => createCrop(selectCloseupSource(item, data.images.closeupContext), [], "lazy"));
  const showTower = () => showFiltered({ tower: `=${tower.name}`, status: summary.findings.length ? "findings" : "" });
  return createHtml("tr", { onclick: showTower },
    createHtml("td", { class: getSummaryColor(summary, tower.photos, coverage === "complete") }, createHtml("button", { class: "link" }, tower.name)),
    createHtml("td", { class: "wide-only" }, createHtml("div", { class: "strip" }, thumbnails)),
    createHtml("td", { class: "number" }, summary.cardCount ? formatProgress(summary) : "–"),
    COUNTED_STATUSES.map(status => {
      const count = summary.counts[STATUS_RANKS[status]];
      return createHtml("td", { class: `number ${count ? status : ""}` }, count ? formatCount(count) : "–");
    }),
    createHtml("td", { class: `coverage ${coverage === "complete" ? "" : "incomplete"}` },
      tower.fileCount > 0 && createHtml("span", {}, `${tower.usableCount} of ${tower.fileCount}`),
      tower.problems && createHtml("small", {}, tower.problems)));
}

// Sorts the towers. A verdict updates its tower's row without moving it.
function renderTowers() {
  const getSeverity = ({ summary: { counts, findings }, coverage, fileCount }) => [
    counts[STATUS_RANKS.confirmed], counts[STATUS_RANKS.suspected], findings.length && 1 + findings[0].noPinScore,
    Number(fileCount > 0), Number(coverage !== "complete"), counts[STATUS_RANKS.unjudged],
  ];
  const sorted = [...towers.values()].sort((a, b) => compareKeys(getSeverity(b), getSeverity(a)));
  for (const [rank, tower] of sorted.entries()) {
    tower.rank = rank;
    towerRows.set(tower, createTowerRow(tower));
  }
  setChildren(getElement("towers"), sorted.map(tower => towerRows.get(tower)));
}

function renderPlan() {
  const located = photos.filter(photo => photo.camera);
  getElement("plan-panel").hidden = located.length === 0;
  if (located.length === 0) return;
  const listed = [...towers.values()].filter(tower => tower.position && tower.fileCount);
  const [originLatitude, originLongitude] = located[0].camera;
  const toMetres = ([latitude, longitude]) => [
    ((longitude - originLongitude + 540) % 360 - 180) * METRES_PER_DEGREE * Math.cos(originLatitude * Math.PI / 180),
    (originLatitude - latitude) * METRES_PER_DEGREE,
  ];
  const points = [...located.map(photo => photo.camera), ...listed.map(tower => tower.position)].map(toMetres);
  const bounds = points.map(point => [...point, ...point]).reduce(computeHull);
  const [width, height] = getSize(bounds);
  const scale = Math.min(320 / Math.max(width, 50), 250 / Math.max(height, 50));
  const project = position => toMetres(position).map((value, axis) => (value - getCenter(bounds)[axis]) * scale + [200, 150][axis]);
  const scaleBarMetres = 10 ** Math.floor(Math.log10(200 / scale));
  const getRank = photo => STATUS_RANKS[getPhotoColor(photo)] ?? STATUS_RANKS.unjudged;
  for (const photo of located) {
    const [cx, cy] = project(photo.camera);
    planDots.set(photo, createSvg("circle", { cx, cy, r: 4.5, class: getPhotoColor(photo), onclick: () => openPhoto(photo) },
      createSvg("title", {}, `${photo.towerName}: ${photo.name}`)));
  }
  setChildren(getElement("plan"),
    createSvg("path", { d: `M12 304v4h${scaleBarMetres * scale}v-4`, fill: "none", stroke: "#1c2530" }),
    createSvg("text", { x: 18 + scaleBarMetres * scale, y: 310 }, `${formatCount(scaleBarMetres)} m`),
    located.sort((a, b) => getRank(b) - getRank(a)).map(photo => planDots.get(photo)),
    listed.map(({ name, position }) => createSvg("g", { transform: `translate(${project(position)})` },
      createSvg("path", { d: "M0-5l4 8h-8z" }, createSvg("title", {}, name)),
      listed.length <= 20 && createSvg("text", { x: 0, y: -14, "text-anchor": "middle" }, name))));
}

function renderPhotoList(tower) {
  const details = photoLists.get(tower);
  const [summary, list] = details.children;
  summary.textContent = `${tower.name}: ${tower.photos.filter(isChecked).length} of ${tower.photos.length} photos checked box by box`;
  if (!details.open) return;
  replaceElement(list, createHtml("div", {}, tower.photos.map(photo =>
    createHtml("button", { class: getPhotoColor(photo), onclick: () => openPhoto(photo) }, isChecked(photo) && "✓ ", photo.name))));
}

function initializeOverview() {
  setChildren(getElement("totals"), COUNTED_STATUSES.map(status =>
    createHtml("button", { class: status, onclick: () => showFiltered({ status }) }, createHtml("b"), TOTAL_CAPTIONS[status])));
  for (const tower of towers.values()) {
    if (tower.photos.length === 0) continue;
    photoLists.set(tower, createHtml("details", { ontoggle: () => renderPhotoList(tower) }, createHtml("summary"), createHtml("div")));
    renderPhotoList(tower);
  }
  setChildren(getElement("photos"), [...photoLists.values()]);
  renderTotals();
  renderTowers();
  renderPlan();
  changeListeners.push(changedPhotos => {
    renderTotals();
    for (const photo of changedPhotos) planDots.get(photo)?.setAttribute("class", getPhotoColor(photo));
    for (const tower of new Set(changedPhotos.map(photo => photo.tower))) {
      towerRows.set(tower, replaceElement(towerRows.get(tower), createTowerRow(tower)));
      renderPhotoList(tower);
    }
  });
}
