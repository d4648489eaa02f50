// The graph: a box for each step, which holds the user's ops that it runs.

const characterWidth = 7.25;
const pillHeight = 22;
const bandHeight = 44;
const padding = 12;
const margin = 28;
const stubLength = 14;
const longestLabel = 34;
const opStyle = { gap: 8, rowGap: 14, widest: 4, longest: Infinity };
const stepStyle = { gap: 24, rowGap: 40, widest: 3, longest: 12, isCentred: true };

const textWidth = (text) => Math.ceil([...text].length * characterWidth);

/** The end of a long name says the most: "…self.query.weight". */
function shortened(text, length = longestLabel) {
  const characters = [...text];
  return characters.length > length ? `…${characters.slice(1 - length).join("")}` : text;
}

function describeItem(item) {
  const { role, node, value, read } = item;
  const frozen = value?.frozen ? "\nComputed once from this input, which is frozen." : "";
  switch (role) {
    case "input":
      return [shortened(value.name, 16), `${value.name}: ${value.type}${frozen}`];
    case "read":
      return [`from #${read.writer}`, `${value.name}: ${value.type}\n${read.whyApart}`];
    case "result":
      return [shortened(value.purpose), `${value.name}: ${value.type}`];
    case "written":
      return [shortened(value.type), `${value.name}: ${value.type}`];
    default:
      return [shortened(node.op), `${node.name}: ${node.type} = ${node.text}\n${node.source}`];
  }
}

function bandTexts(step) {
  const title = `#${step.index} ${step.kind}`;
  const { seconds, bytes, flops } = step;
  if (!seconds) {
    return [title, "", bytesText(bytes) + (flops ? ` · ${flopsText(flops)}` : "")];
  }
  const rates = [rateText(bytes, seconds, "GB"), flops && rateText(flops, seconds, "GFLOP")];
  return [title, timeText(seconds), rates.filter(Boolean).join(" · ")];
}

function layOutBox(variant, step, showsAll) {
  const { items, edges } = graphInside(variant, step, showsAll);
  for (const item of items) {
    [item.label, item.tip] = describeItem(item);
    item.width = textWidth(item.label) + 16;
    item.height = pillHeight;
    item.pinned = { read: "top", written: "bottom", result: "bottom" }[item.role];
    item.isMinor = item.role === "input" || item.node?.isNumber;
  }
  const inner = layOut(items, edges, opStyle);
  const [title, time, rates] = bandTexts(step);
  const width = Math.max(inner.width, textWidth(`${title}  ${time}`), 0.92 * textWidth(rates));
  return {
    step,
    items,
    edges,
    innerWidth: inner.width,
    width: Math.ceil(width) + 2 * padding,
    height: bandHeight + inner.height + 2 * padding,
    inset: Math.round((width - inner.width) / 2) + padding,
  };
}

function drawPill(variant, item) {
  const kind = item.role === "read" ? variant.steps[item.read.writer].kind : "";
  const { width, height } = item;
  return svg(
    "g",
    { class: `pill ${item.role} ${kind}`, transform: `translate(${item.x} ${item.y})` },
    svg("title", {}, item.tip),
    svg("rect", { x: -width / 2, width, height, rx: item.node && !item.isMinor ? 5 : height / 2 }),
    svg("text", { y: height / 2 }, item.label),
  );
}

/** A wire meets a pill at the point that is nearest to where it comes from. */
function drawWire(edge) {
  const nearest = (pill, x) => {
    const reach = Math.max(pill.width / 2 - 11, 0);
    return Math.min(Math.max(x, pill.x - reach), pill.x + reach);
  };
  const endX = nearest(edge.to, (edge.lanes.at(-1) ?? edge.from).x);
  const startX = nearest(edge.from, edge.lanes[0]?.x ?? endX);
  return svg("path", { class: "wire", d: pathOf(edge, startX, endX) });
}

function drawBox(variant, box, select) {
  const { step, width, height } = box;
  const [title, time, rates] = bandTexts(step);
  const band = `M0 ${bandHeight}V9a9 9 0 0 1 9-9H${width - 9}a9 9 0 0 1 9 9V${bandHeight}`;
  const share = step.seconds && (width * step.seconds) / variant.slowest;
  return svg(
    "g",
    {
      class: `box ${step.kind}`,
      transform: `translate(${box.x - width / 2} ${box.y})`,
      onclick: () => select(step),
    },
    svg("rect", { class: "body", width, height, rx: 9 }),
    svg("path", { class: "band", d: band }),
    share && svg("rect", { class: "share", y: bandHeight - 3, width: share, height: 3 }),
    svg("text", { class: "title", x: padding, y: 14 }, title),
    svg("text", { x: width - padding, y: 14, "text-anchor": "end" }, time),
    svg("text", { class: "faint", x: padding, y: 30 }, rates),
    svg(
      "g",
      { transform: `translate(${box.inset} ${bandHeight + padding})` },
      box.edges.map(drawWire),
      box.items.map((item) => drawPill(variant, item)),
    ),
    svg("rect", { class: "outline", width, height, rx: 9 }),
  );
}

/** A value that goes through memory. If it goes far, only its two ends are drawn. */
function drawLink(link, select) {
  const { from, to, start, end } = link;
  const [startX, endX] = [[from, start], [to, end]].map(
    ([box, port]) => box.x - box.width / 2 + box.inset + port.x,
  );
  const d = link.lanes
    ? pathOf({ ...link, to: { y: to.y - 6 } }, startX, endX)
    : `M${startX} ${from.y + from.height}v${stubLength}M${endX} ${to.y - 6}v${-stubLength}`;
  return svg(
    "g",
    { class: link.lanes ? "link" : "link far", onclick: () => select(to.step) },
    svg("title", {}, `Not fused: ${end.tip}`),
    svg("path", { class: "line", d }),
    svg("path", { class: "head", d: `M${endX} ${to.y}l-4-7h8z` }),
    svg("path", { class: "reach", d }),
  );
}

/** Mirrors what is in a box, if most pairs of the links into it would cross. */
function uncross(box, links) {
  const comesFrom = (link) => (link.lanes.at(-1) ?? link.from).x;
  const order = (one, other) => (comesFrom(one) - comesFrom(other)) * (one.end.x - other.end.x);
  const agreement = (one) => sum(links, (other) => Math.sign(order(one, other)));
  if (sum(links, agreement) < 0) {
    mirror(box.items, box.edges, box.innerWidth);
  }
}

/** Returns the SVG and its size, with the element of each box and each link. */
function drawGraph(variant, showsAll, select) {
  const boxes = variant.steps.map((step) => layOutBox(variant, step, showsAll));
  const links = boxes.flatMap((to) =>
    to.items
      .filter((item) => item.role === "read")
      .map((end) => {
        const from = boxes[end.read.writer];
        const start = from.items.find((item) => item.id === end.read.value);
        return { from, to, start, end, bundle: start };
      }),
  );
  const size = layOut(boxes, links, stepStyle);
  for (const [box, arriving] of Map.groupBy(links, (link) => link.to)) {
    uncross(box, arriving.filter((link) => link.lanes));
  }
  const [width, height] = [size.width + 2 * margin, size.height + 2 * margin];
  const element = svg(
    "svg",
    { viewBox: `${-margin} ${-margin} ${width} ${height}` },
    links.map((link) => (link.element = drawLink(link, select))),
    boxes.map((box) => (box.element = drawBox(variant, box, select))),
  );
  return { element, width, height, boxes, links };
}

