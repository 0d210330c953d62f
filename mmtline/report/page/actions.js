// The reviewer's actions on the selected item.
function getDefectLabel(item) {
  const candidates = [item.label, item.className, ...(BOLT_LABELS.has(item.label) ? data.states : [])];
  return candidates.find(label => DEFECT_LABELS.has(label)) ?? item.label;
}

// Returns the verdicts for the card of `item`. The head on the same card is no further defect.
function createCardVerdicts(item, values) {
  const label = values.label ?? (values.verdict === "confirmed" ? getDefectLabel(item) : item.label);
  let { verdict } = values;
  // `confirmed` stays a defect in a later report whose classifier has other names.
  if (verdict === "relabelled" && DEFECT_LABELS.has(label)) verdict = "confirmed";
  if (verdict === "relabelled" && item.modelStatus === "removed") verdict = "added";
  const verdicts = [createVerdict(item, { ...values, verdict, label })];
  if (item.otherEnd && isOnOtherCard(item.otherEnd)) verdicts.push(createVerdict(item.otherEnd, { verdict: "rejected" }));
  return verdicts;
}

// Returns whether the selected item is in view. If not, brings it into view instead, so that a key can be pressed again.
function checkSelectionVisible() {
  if (!selectedItem) {
    showMessage("Select a finding first.");
    return false;
  }
  if (viewer.open ? isItemOnStage(selectedItem) : isSelectionVisible()) return true;
  if (viewer.open) openItem(selectedItem);
  else revealItem(selectedItem);
  showMessage("Nothing was changed, because the selected finding was out of view. Here it is.");
  return false;
}

function submitVerdict(verdict, label) {
  if (!checkSelectionVisible()) return;
  const item = selectedItem;
  if (verdict === "cleared" && !item.verdict && !item.isDisputed) return;
  const title = VERDICT_TEXTS[verdict] ?? getLabelText(label);
  performAction(title, { item, verdicts: createCardVerdicts(item, { verdict, label, box: takeDraftBox(item) }) });
  if (!viewer.open && verdict !== "cleared") moveSelection(1);
}

function toggleMark() {
  if (!checkSelectionVisible()) return;
  if (!markedItems.delete(selectedItem)) markedItems.add(selectedItem);
  renderCard(selectedItem);
}

function clearMarks() {
  const items = [...markedItems];
  markedItems.clear();
  items.forEach(renderCard);
}

function joinMarkedItems() {
  if (!checkSelectionVisible()) return;
  const items = [...new Set([...markedItems, selectedItem])];
  if (items.length < 2) return showMessage("To join findings, mark one with M, select the other and press G.");
  const towerNames = [...new Set(items.map(item => item.photo.towerName))];
  const isDismissed = item => !isFindingStatus(item.status) && item.verdict !== null;
  clearMarks();
  if (towerNames.length > 1) return showMessage(`Not joined: one defect cannot be on ${towerNames.join(" and ")}. The marks were removed.`);
  if (items.some(isDismissed)) return showMessage("Not joined: one of these was judged to be no defect. The marks were removed.");
  const members = [...new Set(items.flatMap(listJoinedItems))];
  const defect = members.find(item => item.verdict?.defect)?.verdict.defect ?? `D-${createId().slice(0, 7).toUpperCase()}`;
  const verdicts = members.flatMap(item => createCardVerdicts(item, { verdict: "confirmed", defect }));
  performAction(`join ${members.length} findings`, { item: selectedItem, verdicts });
}

function editDetails() {
  if (!checkSelectionVisible()) return;
  const item = selectedItem;
  const dialog = getElement("details");
  const form = dialog.querySelector("form");
  const details = combineDetails(listJoinedItems(item).flatMap(member => member.verdicts));
  for (const [name, value] of Object.entries(details)) form.elements.namedItem(name).value = value;
  form.onsubmit = () => {
    const values = Object.fromEntries(Object.keys(details).map(name => [name, form.elements.namedItem(name).value.trim()]));
    const verdicts = listJoinedItems(item).flatMap(member =>
      createCardVerdicts(member, { verdict: "confirmed", box: takeDraftBox(member), ...values }));
    performAction("defect with details", { item, verdicts });
  };
  dialog.showModal();
}

function stepHistory(isUndo) {
  const action = traverseHistory(isUndo);
  if (!action) return showMessage(`There is nothing to ${isUndo ? "undo" : "redo"}.`);
  showMessage(`${isUndo ? "Undone" : "Redone"}: ${action.title}.`);
  const item = findItem(action.itemKey);
  if (gridDialog.open) renderGridPage();
  if (item && viewer.open) {
    if (item !== selectedItem) openItem(item);
  } else if (item && !gridDialog.open) {
    prependNewItems();
    revealItem(item);
  }
}

function saveVerdicts() {
  if (!reviewer.name) setReviewerName(prompt("Your name, to be stored with your verdicts:") ?? "");
  getElement("reviewer").value = reviewer.name;
  const blob = new Blob([JSON.stringify(createVerdictsFile(), null, 1)], { type: "application/json" });
  const download = `verdicts-${new Date().toISOString().slice(0, 19).replace(/\D/g, "")}.json`;
  createHtml("a", { href: URL.createObjectURL(blob), download }).click();
  hasUnsavedChanges = false;
  getElement("saved").textContent = `Saved. To update the tables, run: mmtline review DIR ${download}`;
}

// Loads all of `files`, or none if one is invalid.
async function loadVerdicts(files) {
  const parsed = [];
  for (const file of files) {
    try {
      parsed.push(parseVerdictsFile(JSON.parse(await file.text())));
    } catch (error) {
      return showMessage(`Cannot load ${file.name}: ${error.message}. Nothing was changed.`, { isPersistent: true });
    }
  }
  const unknownCount = mergeVerdictsFiles(parsed);
  const { disputedCount } = summarizeFlight();
  renderTowers();
  applyFilters();
  showMessage([
    `Loaded ${files.map(file => file.name).join(", ")}.`,
    disputedCount && `Reviewers disagree on ${disputedCount} of the findings.`,
    unknownCount && `Verdicts on ${unknownCount} photos were left out, because those are not in this report.`,
  ].filter(Boolean).join(" "), { isPersistent: unknownCount > 0 });
}
