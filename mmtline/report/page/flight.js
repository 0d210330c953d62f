// The flight's towers, photos and items, and their statuses after verdicts. report/assessment.py is the counterpart.
const STATUS_TEXTS = {
  confirmed: "Confirmed defect", suspected: "Suspected defect", review: "To review", unjudged: "Not judged",
  healthy: "Healthy", rejected: "No defect", fitting: "Fitting", removed: "Nothing there",
};
const STATUS_RANKS = Object.fromEntries(data.statuses.map((status, index) => [status, index]));
const LABELS = new Map(data.labels.map(label => [label.name, label]));
const BOLT_LABELS = new Set([...data.states, ...data.boltClasses]);
const DEFECT_LABELS = new Set(data.labels.filter(label => label.status === "confirmed").map(label => label.name));
const NO_VERDICTS = Object.freeze([]);
// Two findings may be the ends of one bolt if their centres are at most this many box lengths apart.
const MAX_END_DISTANCE = 2;

const { photos } = data;
const photosByHash = Map.groupBy(photos, photo => photo.sha256);
const towers = new Map(data.towers.map(tower => [tower.name, { ...tower, photos: [] }]));

const getLabelStatus = label => LABELS.get(label)?.status ?? "unjudged";
const getLabelText = label => LABELS.get(label)?.text ?? label;
const isFindingStatus = status => STATUS_RANKS[status] < data.findingStatuses.length;
const isOpen = item => item.status === "suspected" || item.status === "review";
const getDefectKey = item => item.verdict.defect || `${item.photo.sha256}:${item.verdict.id}`;
const compareItems = (a, b) =>
  b.isDisputed - a.isDisputed || STATUS_RANKS[a.status] - STATUS_RANKS[b.status] || b.noPinScore - a.noPinScore;

function createItem(photo, modelBox, className, modelLabel, modelStatus) {
  return {
    photo, modelBox, className, modelLabel, modelStatus,
    reason: "", confidence: null, noPinScore: 0, tile: -1, pinOutline: "", otherEnd: null, mainEnd: null,
    box: modelBox, label: modelLabel, status: modelStatus, verdicts: NO_VERDICTS, verdict: null, isDisputed: false,
  };
}

function unpackItem(photo, row) {
  const item = createItem(photo, row[0], data.labels[row[1]].name, data.labels[row[2]].name, data.statuses[row[3]]);
  item.reason = data.reasons[row[4]];
  item.confidence = row[5];
  item.noPinScore = row[6];
  item.tile = row[7];
  item.pinOutline = row[8];
  return item;
}

// Links each finding that looks like a bolt's head to the finding next to it, so that one card shows both.
function pairBoltEnds(items) {
  const findings = items.filter(item => isFindingStatus(item.modelStatus) && BOLT_LABELS.has(item.className));
  const isUnclear = item => getLabelStatus(item.modelLabel) === "unjudged";
  const findNearest = item => {
    const [x, y] = getCenter(item.modelBox);
    let nearest = null;
    for (const other of findings) {
      const [otherX, otherY] = getCenter(other.modelBox);
      const sides = [getLongSide(item.modelBox), getLongSide(other.modelBox)];
      const distance = Math.hypot(x - otherX, y - otherY) / Math.max(...sides);
      const isSimilar = other !== item && Math.max(...sides) <= 2 * Math.min(...sides);
      if (isSimilar && distance <= (nearest?.distance ?? MAX_END_DISTANCE)) nearest = { other, distance };
    }
    return nearest?.other;
  };
  for (const head of findings.filter(item => item.modelStatus === "review" && isUnclear(item))) {
    const end = findNearest(head);
    if (end && !isUnclear(end) && findNearest(end) === head) {
      end.otherEnd = head;
      head.mainEnd = end;
    }
  }
}

const isUndecided = item => isOpen(item) && !item.isDisputed;
// Whether the item appears on the card of its bolt's other end, and not on its own.
const isOnOtherCard = item => item.mainEnd !== null && isUndecided(item) && isUndecided(item.mainEnd);

function setItemVerdicts(item, verdicts) {
  const { verdict, isDisputed } = resolveVerdicts(verdicts, DEFECT_LABELS);
  Object.assign(item, { verdicts, verdict, isDisputed, box: verdict?.box ?? item.modelBox });
  const isLabelled = verdict && RULES.labellingKinds.includes(verdict.verdict);
  item.label = isLabelled ? verdict.label : item.modelLabel;
  if (isDisputed) item.status = item.modelStatus === "suspected" ? "suspected" : "review";
  else if (!verdict) item.status = item.modelStatus;
  else item.status = verdict.verdict in STATUS_RANKS ? verdict.verdict : getLabelStatus(verdict.label);
}

// Recomputes the items of `photo` from all of its verdicts. An item object keeps its identity.
function applyVerdicts(photo, verdicts) {
  const objects = photo.detectedItems.map(item => ({ box: item.modelBox, label: item.className }));
  const groups = attachVerdicts(objects, verdicts, BOLT_LABELS);
  photo.detectedItems.forEach((item, index) => setItemVerdicts(item, groups[index]));
  for (const item of photo.drawnItems.values()) setItemVerdicts(item, NO_VERDICTS);
  photo.items = [...photo.detectedItems];
  for (const group of groups.slice(objects.length)) {
    const [{ anchor, label }] = group;
    const item = getDrawnItem(photo, anchor, label);
    setItemVerdicts(item, group);
    if (item.verdict || item.isDisputed) photo.items.push(item);
  }
  photo.summary = null;
}

// Returns the item for a box that no detection matches.
function getDrawnItem(photo, box, label) {
  const className = BOLT_LABELS.has(label) ? data.boltClasses[0] ?? label : label;
  if (!photo.drawnItems.has(`${box}`)) photo.drawnItems.set(`${box}`, createItem(photo, box, className, label, "removed"));
  return Object.assign(photo.drawnItems.get(`${box}`), { className, modelLabel: label });
}

// Returns the label of the fitting that the item is on, or "" if that is uncertain.
function findFitting(item) {
  if (item.status === "fitting") return "";
  const overlapping = item.photo.items.filter(other => other.status === "fitting" && computeIntersection(item.box, other.box) > 0);
  if (overlapping.length !== 1) return "";
  const [{ box, label }] = overlapping;
  const isInside = computeIntersection(item.box, box) >= data.fittingRules.minOverlap * computeArea(item.box);
  return isInside && getLongSide(box) <= data.fittingRules.maxSizeRatio * getLongSide(item.box) ? label : "";
}

const createSummary = () =>
  ({ counts: data.statuses.map(() => 0), findings: [], cardCount: 0, reviewedCount: 0, disputedCount: 0 });

function summarizePhoto(photo) {
  if (photo.summary) return photo.summary;
  const summary = createSummary();
  for (const item of photo.items) {
    summary.counts[STATUS_RANKS[item.status]]++;
    if (isFindingStatus(item.status)) summary.findings.push(item);
    if (item.isDisputed) summary.disputedCount++;
    if ((isFindingStatus(item.modelStatus) || item.isDisputed) && !item.mainEnd) {
      summary.cardCount++;
      if (!isOpen(item) && !(item.otherEnd && isOpen(item.otherEnd))) summary.reviewedCount++;
    }
  }
  photo.summary = summary;
  return summary;
}

function addSummaries(summaries) {
  const total = createSummary();
  for (const summary of summaries) {
    summary.counts.forEach((count, index) => { total.counts[index] += count; });
    for (const name of ["cardCount", "reviewedCount", "disputedCount"]) total[name] += summary[name];
  }
  return total;
}

// `defects` maps a defect's key to its views, and the count of `confirmed` is the number of defects.
function updateTowerSummary(tower) {
  const summaries = tower.photos.map(summarizePhoto);
  const findings = summaries.flatMap(summary => summary.findings);
  tower.defects = Map.groupBy(findings.filter(item => item.status === "confirmed"), getDefectKey);
  tower.summary = { ...addSummaries(summaries), findings: findings.sort(compareItems) };
  tower.summary.counts[STATUS_RANKS.confirmed] = tower.defects.size;
}

const summarizeFlight = () => addSummaries([...towers.values()].map(tower => tower.summary));
const listJoinedItems = item => (item.status === "confirmed" ? item.photo.tower.defects.get(getDefectKey(item)) : [item]);

for (const [index, photo] of photos.entries()) {
  photo.index = index;
  photo.tower = towers.get(photo.towerName);
  photo.tower.photos.push(photo);
  photo.detectedItems = photo.rows.map(row => unpackItem(photo, row));
  photo.items = photo.detectedItems;
  photo.drawnItems = new Map();
  photo.summary = null;
  photo.rows = null;
  pairBoltEnds(photo.items);
}
