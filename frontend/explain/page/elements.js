// Elements and the text of figures. All text enters the page as text nodes, and never as markup.

const byId = (id) => document.getElementById(id);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) {
      element.addEventListener(name.slice(2), value);
    } else {
      element.setAttribute(name, value);
    }
  }
  for (const child of children.flat(Infinity).filter(Boolean)) {
    element.append(child);
  }
  return element;
}

/** Children may be nested in arrays, and those that are empty or false are left out. */
function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

const faint = (text) => html("span", { class: "faint" }, text);
const code = (text) => html("code", {}, text);
const badge = (step) => html("span", { class: `badge ${step.kind}` }, `${step.index}`);

function bar(fraction, kind = "") {
  return html("span", { class: `bar ${kind}`, style: `width: ${Math.max(100 * fraction, 1)}%` });
}

const sum = (items, valueOf) => items.reduce((total, item) => total + valueOf(item), 0);
const most = (items, valueOf) =>
  items.reduce((top, item) => Math.max(top, valueOf(item)), -Infinity);
const rounded = (value) => `${Number(value.toPrecision(3))}`;
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

function scaled(value, units) {
  const power = Math.min(Math.floor(Math.log10(Math.max(value, 1)) / 3), units.length - 1);
  return `${rounded(value / 1000 ** power)} ${units[power]}`;
}

const timeText = (seconds) => scaled(1e9 * seconds, ["ns", "µs", "ms", "s"]);
const bytesText = (bytes) => scaled(bytes, ["B", "kB", "MB", "GB", "TB"]);
const flopsText = (flops) => scaled(flops, ["FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP"]);
const percentText = (fraction) =>
  fraction < 0.001 ? "<0.1%" : `${(100 * fraction).toFixed(fraction < 0.1 ? 1 : 0)}%`;
const rateText = (amount, seconds, unit) => `${rounded(amount / seconds / 1e9)} ${unit}/s`;

