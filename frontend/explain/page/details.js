// The panel beside the graph: one step, or the variant as a whole.

const remarks = {
  view: "a view",
  frozen: "computed once",
  removed: "removed: unused, an identity or a repeat",
};
const codeChoice = { tab: "loops" };

const numbersOf = (steps) => steps.map((step) => `#${step.index}`).join(", ");

function section(title, ...content) {
  const hasContent = content.flat(Infinity).some(Boolean);
  return hasContent && html("section", {}, html("h3", {}, title), content);
}

function figures(pairs) {
  const figure = ([value, label]) => html("li", {}, html("b", {}, value), html("span", {}, label));
  return html("ul", { class: "figures" }, pairs.filter(Boolean).map(figure));
}

function table(rows) {
  const row = (cells) => html("tr", {}, cells.map((cell) => html("td", {}, cell)));
  return rows.length > 0 && html("div", { class: "rows" }, html("table", {}, rows.map(row)));
}

function workFigures({ seconds, bytes, flops }, label) {
  if (!seconds) {
    return figures([[bytesText(bytes), "read and written"], [flopsText(flops), "of arithmetic"]]);
  }
  return figures([
    [timeText(seconds), label],
    [rateText(bytes, seconds, "GB"), bytesText(bytes)],
    flops && [rateText(flops, seconds, "GFLOP"), flopsText(flops)],
  ]);
}

/** The step's ops, under the lines that they come from. */
function sourceLines(variant, step, showsAll) {
  const nodes = step.nodes.map((id) => variant.nodes[id]);
  const shown = nodes.filter((node) => showsAll || isWork(node));
  const describe = (node) => {
    const others = node.fate === "computed" ? node.steps.filter((other) => other !== step) : [];
    const elsewhere = others.length > 0 && `also in ${numbersOf(others)}`;
    const remark = remarks[node.fate] ?? elsewhere;
    const text = code(`${node.name} = ${node.text}`);
    return html("li", { title: node.type }, text, remark && ` · ${remark}`);
  };
  return [...Map.groupBy(shown, (node) => node.source)].map(([source, ops]) => {
    const [, place = source, line] = source.match(/^(.*?:\d+): (.*)$/s) ?? [];
    return html(
      "div",
      { class: "line-of-source" },
      faint(place),
      line && html("b", {}, line),
      html("ul", {}, ops.map(describe)),
    );
  });
}

/** The boundaries of a step, with those that have the same reasons together. */
function boundaries(variant, step, select) {
  const all = [
    ...step.reads
      .filter((read) => read.writer !== null)
      .map((read) => ({ direction: "from", other: variant.steps[read.writer], read })),
    ...step.readers.map(({ step: other, read }) => ({ direction: "to", other, read })),
  ];
  const row = ({ direction, other, read }) => {
    const { name, type } = variant.values[read.value];
    const label = `${direction} #${other.index} ${other.kind}`;
    const button = html("button", { class: other.kind, onclick: () => select(other) }, label);
    return html("div", {}, button, code(`${name}: ${type}`), faint(bytesText(read.bytes)));
  };
  const groups = Map.groupBy(all, ({ read }) => read.whyApart + read.whyStored);
  return [...groups.values()].map((group) => {
    const { whyApart, whyStored } = group[0].read;
    return html(
      "div",
      { class: "card" },
      group.map(row),
      html("p", {}, whyApart),
      whyStored && html("p", { class: "faint" }, `Why the value is stored: ${whyStored}`),
    );
  });
}

function highlighted(loops) {
  return loops.split(/\b(parallel|for|once|if|else|barrier|prefetch|b\d+|scratch|shared)\b/).map(
    (part, index) => {
      const kind = /^[bs][\dch]/.test(part) ? "buffer" : "keyword";
      return index % 2 === 0 ? part : html("span", { class: kind }, part);
    },
  );
}

/** Leaves out what only the assembler cares for. */
function withoutDirectives(text) {
  return text.replace(/^\s*\.(cfi_\w+|file|section|p2align|globl|type|size|text)\b.*\n/gm, "");
}

function codeOf(variant, step, launch) {
  const kernel = data.kernels[launch.kernel];
  const views = {
    loops: () => highlighted(kernel.loops),
    code: () => withoutDirectives(kernel.code),
  };
  const text = html("pre", { tabindex: 0 });
  const tabs = Object.entries({ loops: "Loops", code: kernel.language }).map(([tab, label]) =>
    html("button", { "data-tab": tab, onclick: () => show(tab) }, label),
  );
  function show(tab) {
    codeChoice.tab = tab;
    tabs.forEach((button) => button.setAttribute("aria-pressed", button.dataset.tab === tab));
    text.replaceChildren(html("code", {}, views[tab]()));
  }
  show(codeChoice.tab);

  const buffers = launch.buffers.map((id, slot) => {
    const { name, type } = variant.values[id];
    return [`b${slot}`, slot === launch.sums ? "the sums of one tile" : `${name}: ${type}`];
  });
  const sizes = launch.sizes.map((size, slot) => [`s${slot}`, size]);
  const sharers = variant.steps.filter(
    (other) => other !== step && other.launches.some((each) => each.kernel === launch.kernel),
  );
  const shared = `The same code runs in ${numbersOf(sharers)}.`;
  return [
    step.condition !== "" &&
      html("p", {}, `This code runs ${step.condition}. Other sizes have other code.`),
    html("div", { class: "choices" }, tabs),
    text,
    table([...buffers, ...sizes].map((cells) => cells.map(code))),
    sharers.length > 0 && html("p", { class: "faint" }, shared),
  ];
}

function stepDetails(variant, step, showsAll, select) {
  const { steps } = variant;
  const isJoined = step.joinsPrevious || steps[step.index + 1]?.joinsPrevious;
  const joined = "It runs with the matmuls beside it, and they share their time by FLOPs.";
  return html(
    "div",
    { class: step.kind },
    html("h2", {}, badge(step), step.name),
    html("p", { class: "faint" }, [step.kind, step.type, step.sizes].filter(Boolean).join(" · ")),
    workFigures(step, `${percentText(step.seconds / variant.stepSeconds)} of the call`),
    isJoined && html("p", { class: "faint" }, joined),
    section("Source", sourceLines(variant, step, showsAll)),
    section("Why not fused", boundaries(variant, step, select)),
    section(
      step.sizes ? "Code that finishes each tile" : "Code",
      step.launches.map((launch) => codeOf(variant, step, launch)),
    ),
  );
}

function timeRows(parts) {
  const longest = most(parts, (part) => part.seconds);
  return table(
    parts.map(({ name, seconds, kind }) => [name, timeText(seconds), bar(seconds / longest, kind)]),
  );
}

function compileCard(variant, current, choose) {
  const seconds = sum(variant.phases, (phase) => phase.seconds);
  return html(
    "div",
    { class: variant === current ? "card current" : "card" },
    html(
      "div",
      {},
      html("button", { onclick: () => choose(variant) }, variantName(variant)),
      faint(`compiled in ${timeText(seconds)}`),
    ),
    html("p", {}, variant.whyCompiled ? `Recompiled: ${variant.whyCompiled}` : "The first call."),
  );
}

/** What ran outside compiled code, slowest first. The calls of one op on one line share a card. */
function fallbackSection() {
  const groups = Map.groupBy(data.fallbacks, (each) => [each.name, each.reason, each.source].join());
  const secondsOf = (group) => sum(group, (each) => each.seconds);
  const card = (group) => {
    const { name, type, reason, source } = group[0];
    const time = `${timeText(secondsOf(group))} in ${counted(group.length, "call")}`;
    return html(
      "div",
      { class: "card fallback" },
      html("div", {}, html("b", {}, name), code(type), faint(time)),
      html("p", {}, `Not compiled: ${reason}.`),
      source && html("p", { class: "faint" }, source),
    );
  };
  const slowestFirst = [...groups.values()].sort((one, other) => secondsOf(other) - secondsOf(one));
  return section("Falls back", slowestFirst.map(card));
}

function overview(variant, choose) {
  const { steps, nodes } = variant;
  const totals = {
    seconds: variant.seconds,
    bytes: sum(steps, (step) => step.bytes),
    flops: sum(steps, (step) => step.flops),
  };
  const kinds = [...Map.groupBy(steps, (step) => step.kind)].map(([kind, group]) => ({
    kind,
    name: counted(group.length, kind),
    seconds: sum(group, (step) => step.seconds),
  }));
  const inputs = nodes.filter((node) => node.fate === "input");
  const layoutOf = (node) => node.text.match(/", (strides=\[[^"]*\]).*\)$/)?.[1] ?? "";
  const key = (name) => html("kbd", {}, name);
  return html(
    "div",
    {},
    html("h2", {}, variantName(variant)),
    html("p", { class: "faint" }, `Runs on ${variant.device}. Choose a step to see its code.`),
    workFigures(totals, `median of ${variant.calls}`),
    !variant.calls && html("p", { class: "faint" }, "Profile the function to see times here."),
    fallbackSection(),
    section("Time", variant.stepSeconds > 0 && timeRows(kinds)),
    section("Compiles", variant.siblings.map((each) => compileCard(each, variant, choose))),
    section(
      "Guards",
      html("p", { class: "faint" }, "A call that differs from these needs another variant."),
      table([
        ...variant.guards.map((guard) => ["assumes", code(guard)]),
        ...variant.symbols.map(({ meaning, value }, id) => [
          code(`s${id}`),
          [meaning, faint(`, here ${value}`)],
        ]),
        ...inputs.map((node) => [code(node.name), code(`${node.type} ${layoutOf(node)}`)]),
      ]),
    ),
    section("Compile time", timeRows(variant.phases)),
    section(
      "Keys",
      html("p", {}, key("j"), " ", key("k"), " next and previous step · ", key("/"), " search"),
      html("p", {}, key("+"), " ", key("−"), " ", key("0"), " zoom · ", key("Esc"), " back here"),
    ),
  );
}

