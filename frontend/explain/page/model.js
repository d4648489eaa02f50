// The data that page.cpp writes, and what follows from it.

const data = JSON.parse(byId("data").textContent);

/** Of all the functions, in order. */
const variants = data.functions.flatMap((siblings, region) =>
  siblings.map((variant, number) => Object.assign(variant, { siblings, region, number })),
);
variants.forEach(crossReference);

function crossReference(variant) {
  const { nodes, values, steps } = variant;
  for (const node of nodes) {
    const isNumber = node.text.startsWith("number(");
    node.op = isNumber ? node.text.replace(/^[^=]*=|[,)].*$/g, "") : node.text.split("(")[0];
    node.isNumber = isNumber;
    node.steps = [];
  }
  for (const value of values) {
    value.name = (nodes[value.node]?.name ?? "a constant") + (value.frozen ? " ❄" : "");
  }
  steps.forEach((step, index) => Object.assign(step, { index, readers: [] }));
  for (const step of steps) {
    step.nodes.forEach((id) => nodes[id].steps.push(step));
    for (const read of step.reads) {
      steps[read.writer]?.readers.push({ step, read });
    }
    const ops = step.nodes.flatMap((id) => [nodes[id].op, nodes[id].name, nodes[id].source]);
    const names = step.reads.map((read) => values[read.value].name);
    step.words = [step.kind, step.name, step.type, ops, names].flat().join("\n").toLowerCase();
  }
  variant.stepSeconds = sum(steps, (step) => step.seconds);
  variant.slowest = most(steps, (step) => step.seconds);
}

function variantName(variant) {
  const own = `ariant ${variant.number + 1} of ${variant.siblings.length}`;
  if (data.functions.length === 1) {
    return `V${own}`;
  }
  return `Region ${variant.region + 1}` + (variant.siblings.length > 1 ? `, v${own}` : "");
}

const isWork = (node) => node.fate === "computed" || (node.fate === "constant" && !node.isNumber);

/**
 * The part of the user's graph that a step runs: its ops, and around them what it reads and writes.
 * Edges pass through the ops that are not shown.
 */
function graphInside(variant, step, showsAll) {
  const { nodes, values } = variant;
  const ops = new Map();
  for (const id of step.nodes) {
    if (showsAll ? !nodes[id].isNumber : isWork(nodes[id])) {
      ops.set(id, { role: isWork(nodes[id]) ? "computed" : nodes[id].fate, node: nodes[id] });
    }
  }
  const own = new Set(step.nodes);
  const reads = step.reads.map((read) => ({
    role: read.writer === null ? "input" : "read",
    read,
    value: values[read.value],
  }));
  const numbers = [];
  const edges = [];
  const join = (from, to) => edges.push({ from, to });

  /** What stands in the box for these nodes, or for the nearest that lead to them. */
  function sourcesOf(ids) {
    const found = new Set();
    const pending = new Set(ids);
    for (const id of pending) {
      const node = nodes[id];
      const isElsewhere = node.fate === "computed" && !own.has(id);
      const ports = reads.filter(({ value }) => value.node === id);
      if (ops.has(id)) {
        found.add(ops.get(id));
      } else if (ports.length > 0) {
        ports.forEach((port) => found.add(port));
      } else if (node.isNumber && ids.includes(id)) {
        found.add(numbers[numbers.push({ role: "constant", node }) - 1]);
      } else if (!isElsewhere) {
        node.operands.forEach((operand) => pending.add(operand));
      }
    }
    return [...found];
  }

  for (const op of ops.values()) {
    sourcesOf(op.node.operands).forEach((source) => join(source, op));
  }
  const writes = step.writes.map((value) => ({
    role: values[value].purpose ? "result" : "written",
    id: value,
    value: values[value],
  }));
  // Writes and the passes move values about, so some ends have no op of their own in the box.
  const all = [...ops.values()];
  for (const port of writes) {
    const makers = port.value.node === null ? [] : sourcesOf([port.value.node]);
    const fallback = all.length > 0 ? [all.at(-1)] : reads;
    (makers.length > 0 ? makers : fallback).forEach((source) => join(source, port));
  }
  const used = new Set(edges.map((edge) => edge.from));
  for (const port of reads.filter((each) => !used.has(each))) {
    const user = ops.get(port.value.node) ?? all[0];
    (user ? [user] : writes).forEach((target) => join(port, target));
  }
  return { items: [...reads, ...numbers, ...all, ...writes], edges };
}

