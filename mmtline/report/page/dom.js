// DOM construction. Users' text enters the page only as a text node or an attribute value, never as markup.
const MESSAGE_TIMEOUT_MS = 7000;
let messageTimer = 0;

const getElement = id => document.getElementById(id);
const isPresent = value => value !== null && value !== undefined && value !== false && value !== "";
const formatCount = count => count.toLocaleString("en");
const formatPercent = fraction => `${fraction >= 0.1 ? Math.round(fraction * 100) : Number((fraction * 100).toPrecision(2))}%`;
const joinParts = (...parts) => parts.filter(Boolean).join(" · ");

// An attribute named `on...` is an event listener. Children may be nested arrays, and absent ones are skipped.
function populateElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (isPresent(child)) element.append(child);
  return element;
}

const createHtml = (tag, attributes = {}, ...children) => populateElement(document.createElement(tag), attributes, children);
const createSvg = (tag, attributes = {}, ...children) =>
  populateElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function setChildren(element, ...children) {
  element.replaceChildren();
  populateElement(element, {}, children);
}

// Replaces `element`, and moves the keyboard focus to the same button of `replacement`.
function replaceElement(element, replacement) {
  const focusIndex = [...element.querySelectorAll("button")].indexOf(document.activeElement);
  element.replaceWith(replacement);
  replacement.querySelectorAll("button")[focusIndex]?.focus({ preventScroll: true });
  return replacement;
}

// Shows `text` above any open dialog. A persistent message stays until it is clicked or replaced.
function showMessage(text, { isPersistent = false } = {}) {
  const message = getElement("message");
  message.textContent = text;
  message.hidePopover();
  message.showPopover();
  clearTimeout(messageTimer);
  if (!isPersistent) messageTimer = setTimeout(() => message.hidePopover(), MESSAGE_TIMEOUT_MS);
}

// Returns the sign of the first difference between two arrays of numbers.
function compareKeys(first, second) {
  const index = first.findIndex((value, position) => value !== second[position]);
  return index < 0 ? 0 : first[index] - second[index];
}
