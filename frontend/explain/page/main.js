// What is chosen, and what the controls do to it.

const smallestZoom = 0.1;
const largestZoom = 2;
/** Below this, text can no longer be read. */
const legibleZoom = 0.7;

const canvas = byId("canvas");
const state = {
  variant: null,
  step: null,
  drawing: null,
  zoom: 1,
  byTime: false,
  /** The steps that match the search, in the list's order. */
  listed: [],
  /** How far the mouse has moved since it was pressed. The end of a drag is not a click. */
  dragged: 0,
};

function chooseVariant(variant) {
  Object.assign(state, { variant, step: null, byTime: state.byTime && variant.stepSeconds > 0 });
  byId("variant").selectedIndex = variants.indexOf(variant);
  const fact = (value, label) => html("li", {}, html("b", {}, value), ` ${label}`);
  const [ops, steps] = [variant.nodes.filter(isWork).length, variant.steps.length];
  byId("summary").replaceChildren(
    fact(`${ops}`, ops === 1 ? "op" : "ops"),
    fact(`${steps}`, steps === 1 ? "step" : "steps"),
    variant.calls ? fact(timeText(variant.seconds), "a call") : "",
    fact(timeText(sum(variant.phases, (phase) => phase.seconds)), "to compile"),
    data.fallbacks.length
      ? fact(timeText(sum(data.fallbacks, (each) => each.seconds)), "in fallbacks")
      : "",
  );
  redraw();
  zoomTo(Math.max(fittingZoom(), legibleZoom));
  canvas.scrollTo((canvas.scrollWidth - canvas.clientWidth) / 2, 0);
}

function redraw() {
  state.drawing = drawGraph(state.variant, byId("views").checked, select);
  const nothing = html("p", { class: "faint" }, "Nothing is computed: every result is a view.");
  canvas.replaceChildren(state.variant.steps.length > 0 ? state.drawing.element : nothing);
  zoomTo(state.zoom);
  listSteps();
  select(state.step);
}

function listSteps() {
  const { variant, byTime } = state;
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const matches = (step) => words.every((word) => step.words.includes(word));
  state.listed = variant.steps.filter(matches);
  state.listed.sort((one, other) => (byTime ? other.seconds - one.seconds : 0));
  for (const box of state.drawing.boxes) {
    box.element.classList.toggle("unmatched", !matches(box.step));
  }
  const row = (step) =>
    (step.button = html(
      "button",
      { class: step.kind, title: step.name, onclick: () => select(step) },
      badge(step),
      html("span", { class: "name" }, step.name),
      faint(step.seconds ? timeText(step.seconds) : bytesText(step.bytes)),
      step.seconds && bar(step.seconds / variant.slowest),
    ));
  byId("steps").replaceChildren(...state.listed.map((step) => html("li", {}, row(step))));
  const isFiltered = state.listed.length < variant.steps.length;
  byId("matches").textContent = isFiltered ? `${state.listed.length} found` : "";
  byId("by-order").setAttribute("aria-pressed", !byTime);
  byId("by-time").setAttribute("aria-pressed", byTime);
  byId("by-time").disabled = !variant.stepSeconds;
  markList();
}

/** The list is one stop for the tab key. */
function markList() {
  const stop = state.listed.includes(state.step) ? state.step : state.listed[0];
  for (const step of state.listed) {
    step.button.setAttribute("aria-current", step === state.step);
    step.button.tabIndex = step === stop ? 0 : -1;
  }
}

/** With null, shows the overview. */
function select(step) {
  const { variant, drawing } = state;
  const details = byId("details");
  const hadFocus = details.contains(document.activeElement);
  state.step = step;
  for (const box of drawing.boxes) {
    box.element.classList.toggle("selected", box.step === step);
  }
  for (const link of drawing.links) {
    link.element.classList.toggle("selected", link.from.step === step || link.to.step === step);
  }
  markList();
  const showsAll = byId("views").checked;
  details.replaceChildren(
    step ? stepDetails(variant, step, showsAll, select) : overview(variant, chooseVariant),
  );
  details.scrollTop = 0;
  if (hadFocus) {
    details.focus();
  }
  if (step) {
    step.button?.scrollIntoView({ block: "nearest" });
    reveal(drawing.boxes[step.index].element);
  }
}

function reveal(element) {
  const [box, view] = [element, canvas].map((each) => each.getBoundingClientRect());
  if (box.top < view.top || box.bottom > view.bottom) {
    canvas.scrollBy(0, box.top - view.top - Math.max((view.height - box.height) / 2, margin));
  }
  if (box.left < view.left || box.right > view.right) {
    canvas.scrollBy((box.left + box.right - view.left - view.right) / 2, 0);
  }
}

function move(distance) {
  const { listed } = state;
  const step = listed[Math.max(listed.indexOf(state.step) + distance, 0)];
  if (step) {
    select(step);
    step.button.focus();
  }
}

const fittingZoom = () => Math.min(canvas.clientWidth / state.drawing.width, 1);

/** Keeps the middle of the view where it is. */
function zoomTo(wanted) {
  const { element, width, height } = state.drawing;
  const zoom = Math.min(Math.max(wanted, smallestZoom), largestZoom);
  const x = (canvas.scrollLeft + canvas.clientWidth / 2) / canvas.scrollWidth;
  const y = (canvas.scrollTop + canvas.clientHeight / 2) / canvas.scrollHeight;
  state.zoom = zoom;
  element.setAttribute("width", Math.floor(width * zoom));
  element.setAttribute("height", Math.floor(height * zoom));
  canvas.scrollTo(
    x * canvas.scrollWidth - canvas.clientWidth / 2,
    y * canvas.scrollHeight - canvas.clientHeight / 2,
  );
}

function orderByTime(byTime) {
  state.byTime = byTime;
  listSteps();
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  dataset.theme = (dataset.theme ?? system) === "dark" ? "light" : "dark";
}

function onKey(event) {
  const { target, key } = event;
  const isTyping = target.matches("#search, select");
  const isInList = target.matches("body, nav *");
  const anywhere = {
    Escape: () => select(null),
    ArrowDown: isInList && (() => move(1)),
    ArrowUp: isInList && (() => move(-1)),
    Enter: target.id === "search" && (() => move(-state.listed.length)),
  };
  const outsideFields = {
    j: () => move(1),
    k: () => move(-1),
    "/": () => byId("search").select(),
    "+": () => byId("zoom-in").click(),
    "=": () => byId("zoom-in").click(),
    "-": () => byId("zoom-out").click(),
    0: () => byId("zoom-fit").click(),
  };
  const action = anywhere[key] || (!isTyping && outsideFields[key]);
  if (action && !event.ctrlKey && !event.metaKey && !event.altKey) {
    action();
    // Escape also empties the search field, as it does everywhere.
    if (key !== "Escape") {
      event.preventDefault();
    }
  }
}

byId("variant").append(
  ...variants.map((variant) =>
    html("option", {}, variantName(variant), variant.calls && ` · ${timeText(variant.seconds)}`),
  ),
);
byId("variant").hidden = variants.length <= 1;
byId("variant").onchange = (event) => chooseVariant(variants[event.target.selectedIndex]);
byId("overview").onclick = () => select(null);
byId("theme").onclick = switchTheme;
byId("search").oninput = listSteps;
byId("by-order").onclick = () => orderByTime(false);
byId("by-time").onclick = () => orderByTime(true);
byId("views").onchange = redraw;
byId("zoom-in").onclick = () => zoomTo(state.zoom * 1.25);
byId("zoom-out").onclick = () => zoomTo(state.zoom / 1.25);
byId("zoom-fit").onclick = () => zoomTo(fittingZoom());
document.onkeydown = onKey;
canvas.onpointerdown = () => (state.dragged = 0);
canvas.onpointermove = (event) => {
  if (event.buttons === 1 && event.pointerType === "mouse") {
    canvas.scrollBy(-event.movementX, -event.movementY);
    state.dragged += Math.hypot(event.movementX, event.movementY);
  }
};
canvas.addEventListener("click", (event) => state.dragged > 5 && event.stopPropagation(), true);
canvas.onwheel = (event) => {
  if (event.ctrlKey) {
    event.preventDefault();
    zoomTo(state.zoom * 1.005 ** -Math.min(Math.max(event.deltaY, -40), 40));
  }
};

if (variants.length > 0) {
  // The slowest that was profiled, or else the newest.
  chooseVariant(variants.reduce((best, each) => (each.seconds >= best.seconds ? each : best)));
} else {
  canvas.replaceChildren(html("p", { class: "faint" }, "The call ran no compiled code."));
  byId("details").replaceChildren(fallbackSection());
  document.querySelectorAll("nav, #tools, #overview").forEach((part) => (part.inert = true));
  document.onkeydown = canvas.onwheel = null;
}
