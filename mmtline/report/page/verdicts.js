// The rules of mmtline/structures/verdicts.py, which documents them. tests/report/verdict_cases.json tests both.
const RULES = data.verdictRules;

function selectActive(entries) {
  const valid = [...entries].filter(entry => entry.undo_count % 2 === 0);
  const replacedIds = new Set(valid.flatMap(entry => entry.replaces));
  return valid.filter(entry => !replacedIds.has(entry.id)).sort((a, b) => a.time - b.time || (a.id < b.id ? -1 : 1));
}

// `objects` are { box, label }. Returns each one's active verdicts, then a list for each object that only verdicts name.
function attachVerdicts(objects, verdicts, boltLabels) {
  const targets = objects.map(({ box, label }) => ({ box, isBolt: boltLabels.has(label), verdicts: [] }));
  const findTarget = (box, isBolt) => {
    let best = null;
    for (const target of targets) {
      const iou = computeIou(box, target.box);
      const minIou = target.isBolt === isBolt ? RULES.minMatchIou : RULES.sameBoxIou;
      if (iou >= minIou && iou > (best?.iou ?? 0)) best = { iou, target };
    }
    return best?.target;
  };
  for (const verdict of selectActive(verdicts)) {
    if (verdict.verdict === "cleared" && verdict.replaces.length) continue;
    const isBolt = boltLabels.has(verdict.label);
    const target = findTarget(verdict.anchor, isBolt) ?? findTarget(verdict.box, isBolt);
    if (target) target.verdicts.push(verdict);
    else targets.push({ box: verdict.anchor, isBolt, verdicts: [verdict] });
  }
  return targets.map(target => target.verdicts);
}

const isDefectVerdict = ({ verdict, label }, defectLabels) =>
  verdict === "confirmed" || (RULES.labellingKinds.includes(verdict) && defectLabels.has(label));

function resolveVerdicts(verdicts, defectLabels) {
  const isDisputed = new Set(verdicts.map(verdict => isDefectVerdict(verdict, defectLabels))).size > 1;
  const latest = verdicts.at(-1);
  if (!latest || isDisputed || latest.verdict === "cleared") return { verdict: null, isDisputed };
  const defect = verdicts.findLast(verdict => verdict.defect)?.defect ?? "";
  return { verdict: { ...latest, defect, ...combineDetails(verdicts) }, isDisputed };
}

function combineDetails(verdicts) {
  const joinDistinct = name => [...new Set(verdicts.map(verdict => verdict[name]).filter(Boolean))].join("; ");
  const severity = RULES.severities.find(value => verdicts.some(verdict => verdict.severity === value)) ?? "";
  return { severity, position: joinDistinct("position"), note: joinDistinct("note") };
}

function resolveFollowUps(followUps) {
  const states = new Map();
  for (const { defect, state } of selectActive(followUps)) {
    states.set(defect, (states.get(defect) ?? state) === state ? state : "open");
  }
  return states;
}

// Adds `entries` to the Map `known`, and returns whether it changed.
function mergeEntries(known, entries) {
  let hasChanged = false;
  for (const entry of entries) {
    const first = known.get(entry.id);
    if (first && first.undo_count >= entry.undo_count && (first.reviewer || !entry.reviewer)) continue;
    const undoCount = Math.max(first?.undo_count ?? 0, entry.undo_count);
    known.set(entry.id, { ...(first ?? entry), undo_count: undoCount, reviewer: first?.reviewer || entry.reviewer });
    hasChanged = true;
  }
  return hasChanged;
}

// Each parser returns a value with its defaults filled in, or throws.
function checkValue(isValid, name, value) {
  if (!isValid) throw new Error(`${name} is ${JSON.stringify(value) ?? "missing"}`);
  return value;
}

const parseText = (name, value) => checkValue(typeof value === "string", name, value);
const parseTime = (name, value) => checkValue(Number.isFinite(value), name, value);
const parseList = (name, value) => checkValue(Array.isArray(value), name, value);
const parseChoice = (name, value, choices) => checkValue(choices.includes(value), name, value);
const parseBox = (name, value) =>
  checkValue(Array.isArray(value) && value.length === 4 && value.every(Number.isFinite) && computeArea(value) > 0, name, value);

function parseEntry({ id, time, reviewer = "", replaces = [], undo_count: undoCount = 0 }) {
  return {
    id: parseText("id", id),
    time: parseTime("time", time),
    reviewer: parseText("reviewer", reviewer),
    replaces: parseList("replaces", replaces).map(value => parseText("replaces", value)),
    undo_count: checkValue(Number.isInteger(undoCount), "undo_count", undoCount),
  };
}

function parseVerdict(values, version = RULES.version) {
  const { box, anchor = box, verdict, label, time, defect = "", severity = "", position = "", note = "" } = values;
  parseBox("box", box);
  const id = version === 1 ? ["v1", verdict, ...[time, ...box].map(Math.floor)].join("-") : values.id;
  return {
    ...parseEntry({ ...values, id }),
    box,
    anchor: parseBox("anchor", anchor),
    verdict: parseChoice("verdict", verdict, RULES.kinds),
    label: parseText("label", label),
    defect: parseText("defect", defect),
    severity: parseChoice("severity", severity, ["", ...RULES.severities]),
    position: parseText("position", position),
    note: parseText("note", note),
  };
}

const parseFollowUp = values => ({
  ...parseEntry(values),
  defect: parseText("defect", values.defect),
  state: parseChoice("state", values.state, RULES.followUpStates),
});

const parsePhotoReview = (values, version) => ({
  verdicts: parseList("verdicts", values.verdicts).map(verdict => parseVerdict(verdict, version)),
  reviewed: Boolean(values.reviewed),
  reviewed_time: parseTime("reviewed_time", values.reviewed_time),
  accepted: parseList("accepted", values.accepted).map(({ box, label }) =>
    ({ box: parseBox("box", box), label: parseText("label", label) })),
});

function parseVerdictsFile(content) {
  if (content?.format !== RULES.format) throw new Error("it is not a verdicts file");
  const { version } = content;
  if (!(Number.isInteger(version) && version >= 1 && version <= RULES.version)) {
    throw new Error(`its version is ${version}, and this report reads 1 to ${RULES.version}`);
  }
  return {
    photos: parseList("photos", content.photos).map(values =>
      ({ sha256: parseText("sha256", values.sha256), ...parsePhotoReview(values, version) })),
    followUps: version === 1 ? [] : parseList("follow_ups", content.follow_ups).map(parseFollowUp),
  };
}
