// Lays an acyclic graph out in rows, from the top down. It serves for the steps of a program, and
// for the ops inside each step.
//
// A node has a `width` and a `height`. It may be `pinned` to the "top" or "bottom" row, and one
// that `isMinor` gives way to the others. An edge has `from` and `to`, and edges with the same
// `bundle` share a lane through the rows that they pass.

const laneWidth = 2;
const laneGap = 12;
const orderingSweeps = 4;
const sweeps = 7;

/**
 * Sets each node's `x` (its middle), `y` and `floor` (the bottom of its row), and each edge's
 * `lanes`, unless it passes more than `style.longest` rows. The nodes must be in an order in which
 * every edge runs forward.
 */
function layOut(nodes, edges, style) {
  const rows = assignRows(nodes, edges, style.widest);
  connect(rows, edges, style.longest);
  for (let sweep = 0; sweep < sweeps; sweep++) {
    const isDown = sweep % 2 === 0;
    for (const row of isDown ? rows : rows.toReversed()) {
      arrange(row, isDown ? "above" : "below", sweep < orderingSweeps, style);
    }
  }
  const items = rows.flat();
  const left = -most(items, (item) => item.width / 2 - item.x);
  let y = 0;
  for (const row of rows) {
    const floor = y + most(row, (item) => item.height);
    row.forEach((item) => Object.assign(item, { x: Math.round(item.x - left), y, floor }));
    y = floor + style.rowGap;
  }
  const width = Math.max(most(items, (item) => item.x + item.width / 2), 0);
  return { width, height: Math.max(y - style.rowGap, 0) };
}

function assignRows(nodes, edges, widest) {
  nodes.forEach((node) => Object.assign(node, { sources: [], targets: [], above: [], below: [] }));
  for (const { from, to } of edges) {
    to.sources.push(from);
    from.targets.push(to);
  }
  const counts = [];
  const count = (node, change) => (counts[node.row] = (counts[node.row] ?? 0) + change);
  for (const node of nodes) {
    node.row = Math.max(most(node.sources, (source) => source.row) + 1, 0);
    if (!node.pinned && !node.isMinor) {
      while (counts[node.row] >= widest) {
        node.row++;
      }
      count(node, 1);
    }
  }
  const last = most(nodes, (node) => node.row);
  for (const node of nodes) {
    // What needs nothing waits just above its first user.
    const latest = -most(node.targets, (target) => -target.row) - 1;
    if (node.pinned === "bottom") {
      node.row = last;
    } else if (!node.pinned && node.sources.length === 0 && Number.isFinite(latest)) {
      node.row = node.isMinor || counts[latest] < widest ? latest : node.row;
      count(node, node.isMinor ? 0 : 1);
    }
  }
  const used = [...new Set(nodes.map((node) => node.row))].sort((one, other) => one - other);
  const numbers = new Map(used.map((row, number) => [row, number]));
  const rows = used.map(() => []);
  for (const node of nodes) {
    Object.assign(node, { row: numbers.get(node.row), x: 0 });
    rows[node.row].push(node);
  }
  return rows;
}

/** Gives long edges a lane in each row, so that every link joins neighbouring rows. */
function connect(rows, edges, longest) {
  const bundles = new Map();
  const link = (upper, lower) => {
    upper.below.push(lower);
    lower.above.push(upper);
  };
  for (const edge of edges) {
    const passed = edge.to.row - edge.from.row - 1;
    if (passed > longest) {
      continue;
    }
    const key = edge.bundle ?? edge.from;
    const lanes = bundles.get(key) ?? bundles.set(key, []).get(key);
    while (lanes.length < passed) {
      const lane = { isLane: true, width: laneWidth, height: 0, x: 0, above: [], below: [] };
      link(lanes.at(-1) ?? edge.from, lane);
      rows[edge.from.row + lanes.push(lane)].push(lane);
    }
    edge.lanes = lanes.slice(0, passed);
    link(edge.lanes.at(-1) ?? edge.from, edge.to);
  }
}

const weightOf = (item) => (item.isLane ? 0.001 : item.isMinor ? 0.00001 : 1);

/** Moves a row's items toward their neighbours on one side. */
function arrange(row, side, mayReorder, style) {
  for (const item of row) {
    // Once its order is settled, a lane heeds only itself, and runs straight past the widest row.
    const neighbours = item[side].length > 0 ? item[side] : [...item.above, ...item.below];
    const heeded = neighbours.filter((other) => mayReorder || !item.isLane || other.isLane);
    const weight = sum(heeded, weightOf);
    item.wish = weight ? sum(heeded, (other) => other.x * weightOf(other)) / weight : item.x;
    item.wish = neighbours.length > 0 ? item.wish : 0;
  }
  if (mayReorder) {
    row.sort((one, other) => Math.round(one.wish) - Math.round(other.wish));
  }
  for (const item of row) {
    item.wish = style.isCentred && !item.isLane ? 0 : item.wish;
  }
  pack(row, style.gap);
}

/** Keeps the order and the gaps, as near to the wishes as can be. Those that collide pool. */
function pack(row, gap) {
  const pools = [];
  let offset = 0;
  row.forEach((item, index) => {
    const before = row[index - 1];
    const space = item.isLane || before?.isLane ? Math.min(laneGap, gap) : gap;
    offset += before ? (before.width + item.width) / 2 + space : 0;
    item.offset = offset;
    let pool = { first: index, weight: weightOf(item), shift: item.wish - offset };
    while (pools.length > 0 && pools.at(-1).shift > pool.shift) {
      const other = pools.pop();
      const weight = other.weight + pool.weight;
      const shift = (other.shift * other.weight + pool.shift * pool.weight) / weight;
      pool = { first: other.first, weight, shift };
    }
    pools.push(pool);
  });
  pools.forEach((pool, index) => {
    for (const item of row.slice(pool.first, pools[index + 1]?.first)) {
      item.x = pool.shift + item.offset;
    }
  });
}

/** Turns a finished layout from left to right. */
function mirror(nodes, edges, width) {
  for (const item of new Set([...nodes, ...edges.flatMap((edge) => edge.lanes)])) {
    item.x = width - item.x;
  }
}

/** An SVG path for an edge that leaves at `startX` and arrives at `endX`. */
function pathOf({ from, to, lanes }, startX, endX) {
  let [x, y] = [startX, from.floor];
  let path = `M${x} ${from.y + from.height}V${y}`;
  for (const stop of [...lanes, { x: endX, y: to.y, floor: to.y }]) {
    const middle = (y + stop.y) / 2;
    path += `C${x} ${middle} ${stop.x} ${middle} ${stop.x} ${stop.y}V${stop.floor}`;
    [x, y] = [stop.x, stop.floor];
  }
  return path;
}

