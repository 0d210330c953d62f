// The verdicts of this browser: localStorage, other tabs, the undo history, and the verdicts file.
const STORAGE_PREFIX = "mmtline:2:";
const VERSION_1_PREFIX = "mmtline:1:";
// An earlier defect has one state for each flight, whereas a photo's verdicts hold in every report.
const FOLLOW_UPS_KEY = `${STORAGE_PREFIX}follow-ups:${data.photosRoot}:${photos[0]?.time?.slice(0, 10)}`;
const SESSION_KEY = `${STORAGE_PREFIX}session:${location.pathname}`;

const reviews = new Map(); // by the photo's SHA-256
const followUps = new Map();
const changeListeners = [];
let hasUnsavedChanges = false;

function readStorage(storageName, key, parse = value => value) {
  try {
    const text = window[storageName].getItem(key);
    return text === null ? null : parse(JSON.parse(text));
  } catch {
    return null; // storage is disabled or the entry is damaged; `writeLocalStorage` warns when that matters
  }
}

// Fields with a default value are omitted, since localStorage holds only about 5 MB.
const omitDefaults = (key, value) =>
  (["reviewer", "defect", "severity", "position", "note", "undo_count"].includes(key) && !value ? undefined : value);

function writeLocalStorage(key, value) {
  try {
    localStorage.setItem(key, JSON.stringify(value, omitDefaults));
  } catch {
    showMessage("This browser cannot store verdicts. Save them before you reload or close the page.", { isPersistent: true });
    window.onbeforeunload = () => hasUnsavedChanges || null;
  }
}

// The filters, the selection and the undo history of this tab.
const session = { undoStack: [], redoStack: [], ...readStorage("sessionStorage", SESSION_KEY) };

function updateSession(values) {
  Object.assign(session, values);
  try {
    sessionStorage.setItem(SESSION_KEY, JSON.stringify(session));
  } catch {
    // The page works without it, until it is reloaded.
  }
}

const createId = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);
// The ids of this browser's entries start with `idPrefix`.
const reviewer = { name: "", idPrefix: createId().slice(0, 6), ...readStorage("localStorage", `${STORAGE_PREFIX}reviewer`) };

function getReview(sha256) {
  if (!reviews.has(sha256)) reviews.set(sha256, { verdicts: new Map(), reviewed: false, reviewed_time: 0, accepted: [] });
  return reviews.get(sha256);
}

const serializeReview = review => ({ ...review, verdicts: [...review.verdicts.values()] });
const isChecked = photo => reviews.get(photo.sha256)?.reviewed ?? false;

// Returns whether `incoming`, which may be null, held anything new.
function mergeReview(sha256, incoming) {
  if (!incoming) return false;
  const review = getReview(sha256);
  const hasNewVerdicts = mergeEntries(review.verdicts, incoming.verdicts ?? []);
  const isNewer = compareKeys([incoming.reviewed_time ?? 0, Number(incoming.reviewed ?? 0)], [review.reviewed_time, Number(review.reviewed)]) > 0;
  if (isNewer) Object.assign(review, { reviewed: incoming.reviewed, reviewed_time: incoming.reviewed_time, accepted: incoming.accepted });
  return hasNewVerdicts || isNewer;
}

const mergeStoredReview = sha256 => mergeReview(sha256, readStorage("localStorage", STORAGE_PREFIX + sha256, parsePhotoReview));
const mergeStoredFollowUps = () =>
  mergeEntries(followUps, readStorage("localStorage", FOLLOW_UPS_KEY, entries => entries.map(parseFollowUp)) ?? []);

// Recomputes the photos with these hashes and their towers, and notifies the views.
function refreshPhotos(hashes) {
  const changedPhotos = [...hashes].flatMap(sha256 => photosByHash.get(sha256));
  for (const photo of changedPhotos) applyVerdicts(photo, getReview(photo.sha256).verdicts.values());
  for (const tower of new Set(changedPhotos.map(photo => photo.tower))) updateTowerSummary(tower);
  for (const listener of changeListeners) listener(changedPhotos);
}

// Merges and stores changes. Each of `photoChanges` is a photo review, or part of one, with its `sha256`.
function applyChanges(photoChanges, followUpChanges = []) {
  const hashes = new Set(photoChanges.map(change => change.sha256));
  hashes.forEach(mergeStoredReview); // another tab may have written since
  for (const change of photoChanges) mergeReview(change.sha256, change);
  for (const sha256 of hashes) writeLocalStorage(STORAGE_PREFIX + sha256, serializeReview(getReview(sha256)));
  if (followUpChanges.length) {
    mergeStoredFollowUps();
    mergeEntries(followUps, followUpChanges);
    writeLocalStorage(FOLLOW_UPS_KEY, [...followUps.values()]);
  }
  hasUnsavedChanges = true;
  refreshPhotos(hashes);
}

// Returns the fields of a new entry that overrules the entries `replaced`.
function createEntry(replaced) {
  const time = Math.max(Date.now(), ...replaced.map(entry => entry.time + 1));
  return { id: `${reviewer.idPrefix}-${createId()}`, time, reviewer: reviewer.name, replaces: replaced.map(entry => entry.id), undo_count: 0 };
}

// Returns a verdict that overrules those shown on `item`, and keeps their details unless `values` has others.
function createVerdict(item, values) {
  const defect = isDefectVerdict({ label: item.label, ...values }, DEFECT_LABELS) ? item.verdicts.findLast(entry => entry.defect)?.defect : "";
  const defaults = { box: item.box, anchor: item.modelBox, label: item.label, defect: defect ?? "", ...combineDetails(item.verdicts) };
  return { sha256: item.photo.sha256, verdict: { ...createEntry(item.verdicts), ...defaults, ...values } };
}

// Returns the change that sets whether every box of the photo with hash `sha256` was checked.
function createCheckedChange(sha256, reviewed) {
  const [photo] = photosByHash.get(sha256);
  const accepted = reviewed ? photo.detectedItems.map(item => ({ box: item.modelBox, label: item.modelLabel })) : [];
  return { sha256, reviewed, accepted, reviewed_time: Math.max(Date.now(), getReview(sha256).reviewed_time + 1) };
}

const getItemKey = item => [item.photo.name, `${item.modelBox}`];
const findItem = ([name, box] = []) => photos.find(photo => photo.name === name)?.items.find(item => `${item.modelBox}` === box) ?? null;

// Applies one undoable action. `verdicts` come from `createVerdict`, and `checked` is { sha256, reviewed }.
function performAction(title, { item = null, verdicts = [], followUp = null, checked = null }) {
  writeLocalStorage(`${STORAGE_PREFIX}reviewer`, reviewer);
  const verdictIds = verdicts.map(({ sha256, verdict }) => [sha256, verdict.id]);
  const action = { title, itemKey: item ? getItemKey(item) : [], verdictIds, followUpId: followUp?.id, checked };
  updateSession({ undoStack: [...session.undoStack.slice(-499), action], redoStack: [] });
  const changes = verdicts.map(({ sha256, verdict }) => ({ sha256, verdicts: [verdict] }));
  if (checked) changes.push(createCheckedChange(checked.sha256, checked.reviewed));
  applyChanges(changes, followUp ? [followUp] : []);
}

// Undoes or redoes the last action, and returns it; null if there is none.
function traverseHistory(isUndo) {
  const [source, target] = isUndo ? [session.undoStack, session.redoStack] : [session.redoStack, session.undoStack];
  const action = source.pop();
  if (!action) return null;
  target.push(action);
  updateSession({});
  const toggle = entry => (entry && entry.undo_count % 2 !== Number(isUndo) ? [{ ...entry, undo_count: entry.undo_count + 1 }] : []);
  const changes = action.verdictIds.filter(([sha256]) => photosByHash.has(sha256))
    .map(([sha256, id]) => ({ sha256, verdicts: toggle(getReview(sha256).verdicts.get(id)) }));
  const { checked } = action;
  if (checked && photosByHash.has(checked.sha256)) changes.push(createCheckedChange(checked.sha256, checked.reviewed !== isUndo));
  applyChanges(changes, toggle(followUps.get(action.followUpId)));
  return action;
}

// Sets the name for new entries, and for those that this browser made without one.
function setReviewerName(name) {
  reviewer.name = name.trim();
  writeLocalStorage(`${STORAGE_PREFIX}reviewer`, reviewer);
  const nameEntries = entries => [...entries.values()]
    .filter(entry => reviewer.name && !entry.reviewer && entry.id.startsWith(`${reviewer.idPrefix}-`))
    .map(entry => ({ ...entry, reviewer: reviewer.name }));
  const changes = [...reviews].map(([sha256, review]) => ({ sha256, verdicts: nameEntries(review.verdicts) }))
    .filter(change => change.verdicts.length);
  const followUpChanges = nameEntries(followUps);
  if (changes.length || followUpChanges.length) applyChanges(changes, followUpChanges);
}

function createVerdictsFile() {
  mergeStoredFollowUps();
  refreshPhotos([...photosByHash.keys()].filter(mergeStoredReview));
  const entries = [...reviews].filter(([, review]) => review.verdicts.size || review.reviewed_time).map(([sha256, review]) => {
    const [photo] = photosByHash.get(sha256);
    return { file_name: photo.name, sha256, tower: photo.towerName, ...serializeReview(review) };
  });
  return {
    format: RULES.format, version: RULES.version, photos_root: data.photosRoot,
    bolt_labels: [...BOLT_LABELS], defect_labels: [...DEFECT_LABELS], photos: entries, follow_ups: [...followUps.values()],
  };
}

// Merges the results of `parseVerdictsFile`, and returns the number of their photos that this report lacks.
function mergeVerdictsFiles(files) {
  const entries = files.flatMap(file => file.photos);
  const known = entries.filter(entry => photosByHash.has(entry.sha256));
  applyChanges(known, files.flatMap(file => file.followUps));
  return entries.length - known.length;
}

function initializeStore() {
  mergeEntries(followUps, data.followUps);
  hasUnsavedChanges = mergeStoredFollowUps();
  for (const [sha256, [photo]] of photosByHash) {
    mergeReview(sha256, photo.review);
    const version1 = readStorage("localStorage", VERSION_1_PREFIX + sha256, values => parsePhotoReview(values, 1));
    if ([mergeReview(sha256, version1), mergeStoredReview(sha256)].includes(true)) hasUnsavedChanges = true;
  }
  for (const [sha256, review] of reviews) for (const photo of photosByHash.get(sha256)) applyVerdicts(photo, review.verdicts.values());
  towers.forEach(updateTowerSummary);
  window.addEventListener("storage", ({ key }) => {
    const sha256 = key?.slice(STORAGE_PREFIX.length);
    // Writing the merged value back restores whatever a simultaneous write of the other tab dropped.
    if (photosByHash.has(sha256) && mergeStoredReview(sha256)) applyChanges([{ sha256 }]);
    if (key === FOLLOW_UPS_KEY && mergeStoredFollowUps()) applyChanges([], [...followUps.values()]);
  });
}
