// Shrinks a failing graph. An edit need not keep the graph's meaning: any smaller graph that still
// fails is accepted.

#include "frontend/cli/minimize.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <set>
#include <utility>

#include "frontend/compare/graph_run.h"
#include "ir/graph/interpret.h"
#include "runtime/eager/elements.h"

namespace frit::cli {
namespace {

using detail::Reproducer;
using ir::Node;
using ir::SymInt;
using ir::ValueId;
using runtime::Array;
using Clock = std::chrono::steady_clock;

std::vector<std::int64_t> values_of(const std::vector<ir::SavedSymbol>& symbols) {
  std::vector<std::int64_t> values(symbols.size());
  std::ranges::transform(symbols, values.begin(), &ir::SavedSymbol::example);
  return values;
}

// Fewer nodes.

std::vector<bool> calls_of(const ir::Graph& graph) {
  std::vector<bool> calls;
  for (const Node& node : graph.nodes()) {
    calls.push_back(node.kind == Node::Kind::call);
  }
  return calls;
}

/// The results of marked nodes that no marked node reads, or that the graph returns.
std::vector<ValueId> ends_of(const ir::Graph& graph, const std::vector<bool>& kept) {
  std::set<ValueId> ends;
  for (std::size_t index = 0; index < kept.size(); ++index) {
    for (const ValueId operand : graph.nodes()[index].call.operands) {
      if (!kept[index] && kept[operand.node] && !frontend::is_literal(graph.node_of(operand))) {
        ends.insert(operand);
      }
    }
  }
  return {ends.begin(), ends.end()};
}

/// Leaves out what has no effect and leads to no output, and puts back the numbers that are read.
std::vector<bool> needed_among(const ir::Graph& graph, const std::vector<bool>& kept,
                               const std::vector<ValueId>& outputs) {
  std::vector<bool> needed(kept.size());
  for (const ValueId output : outputs) {
    needed[output.node] = true;
  }
  for (std::size_t index = kept.size(); index-- > 0;) {
    const Node& node = graph.nodes()[index];
    const bool has_effect =
        kept[index] && (frontend::is_write(node) || node.call.op->traits.may_raise);
    needed[index] = has_effect || (needed[index] && (kept[index] || frontend::is_literal(node)));
    for (const ValueId operand : node.call.operands) {
      needed[operand.node] = needed[operand.node] || needed[index];
    }
  }
  return needed;
}

/// Copies of these values of an eager run, as they are at the cut or when they are made after it.
std::vector<Array> eager_values(const Reproducer& whole, const std::vector<ValueId>& values,
                                std::size_t cut) {
  const ir::Graph& graph = whole.saved.graph;
  const frontend::Lifetimes lifetimes(graph);
  std::vector<Array> inputs = whole.inputs;
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    if (lifetimes.is_written(graph.inputs()[index])) {
      inputs[index] = frontend::copy_as(inputs[index].type(), inputs[index]);
    }
  }
  const std::vector<std::int64_t> symbols = values_of(whole.saved.symbols);
  frontend::GraphRun run(graph, lifetimes, inputs, symbols);

  std::map<ValueId, Array> found;
  std::vector<ValueId> waiting;
  const auto copy_waiting = [&] {
    for (const ValueId value : std::exchange(waiting, {})) {
      ir::TensorType type = frontend::evaluated(graph.type_of(value), symbols);
      Array& array = found.at(value);
      if (lifetimes.is_written(value) || !frontend::has_strides_of(type, array)) {
        array = frontend::copy_as(type, array);
      }
    }
  };
  const auto run_to = [&](std::size_t next) {
    run.run_eagerly(std::min(next, cut));
    if (next > cut) {
      copy_waiting();
      run.run_eagerly(next);
    }
    if (run.error()) {
      throw Error(*run.error());
    }
  };
  for (const ValueId value : std::set(values.begin(), values.end())) {
    run_to(value.node + 1);
    found[value] = run[value];
    waiting.push_back(value);
  }
  run_to(cut);
  copy_waiting();

  std::vector<Array> arrays(values.size());
  std::ranges::transform(values, arrays.begin(), [&](ValueId value) { return found.at(value); });
  return arrays;
}

/// The reproducer with only the marked nodes. The values that they read from the others become
/// inputs.
Reproducer with_nodes(const Reproducer& whole, std::vector<bool> kept,
                      const std::vector<ValueId>& outputs) {
  const ir::Graph& graph = whole.saved.graph;
  kept = needed_among(graph, kept, outputs);
  const frontend::GraphScope scope(whole.saved.symbols, {}, whole.saved.exact_layouts);
  frontend::Subgraph subgraph = frontend::subgraph_of(graph, kept, outputs);

  // Memory may be written up to the first node that reads it.
  const auto reads = [&](std::size_t index) {
    const Node& node = graph.nodes()[index];
    return kept[index] && !frontend::is_literal(node) &&
           (!node.is_view || frontend::is_write(node));
  };
  std::size_t cut = 0;
  while (cut + 1 < kept.size() && !reads(cut)) {
    ++cut;
  }
  Reproducer part{
      {std::move(subgraph.graph), whole.saved.symbols, scope.guards(), whole.saved.exact_layouts},
      eager_values(whole, subgraph.inputs, cut)};
  for (const ValueId value : subgraph.inputs) {
    const auto input = std::ranges::find(graph.inputs(), value);
    part.frozen.push_back(input != graph.inputs().end() &&
                          whole.frozen[input - graph.inputs().begin()]);
  }
  return part;
}

// Smaller tensors.

/// What becomes of the sizes, and of the elements.
struct Resizing {
  enum class Elements : std::uint8_t { first, last, first_with_small_indices };

  std::vector<ir::SavedSymbol> symbols;
  /// Applies to the inputs' sizes, and to the arguments other than axes.
  std::function<SymInt(const SymInt&)> size = std::identity();
  /// Then applies to the type of each input.
  std::function<void(std::size_t input, ir::TensorType& type)> type = {};
  Elements elements = Elements::first;
};

/// A dense input stays so, and any other keeps its strides.
ir::TensorType resized_type(ir::TensorType type, const Array& array, const Resizing& resizing,
                            std::size_t input) {
  std::ranges::transform(type.sizes, type.sizes.begin(), resizing.size);
  const ir::Shape strides = type.strides = array.type().strides;
  if (resizing.type) {
    resizing.type(input, type);
  }
  const auto is_negative = [](std::int64_t stride) { return stride < 0; };
  if (type.strides == strides && ir::is_dense(array.type()) &&
      std::ranges::none_of(array.strides, is_negative)) {
    type.strides =
        ir::TensorType::dense(type.dtype, type.sizes, stride_order(array.type())).strides;
  }
  return type;
}

Array resized_array(const Array& array, const ir::TensorType& type, Resizing::Elements elements,
                    std::int64_t index_limit) {
  ir::TensorType part = array.type();
  for (std::int64_t axis = 0; axis < array.rank(); ++axis) {
    const std::int64_t spare = array.sizes[axis] - type.sizes[axis].constant();
    if (spare < 0 || spare > array.sizes[axis]) {
      fail(Error::Kind::shape, "a size is out of range");
    }
    if (elements == Resizing::Elements::last) {
      part.offset = part.offset + (spare * array.strides[axis]);
    }
  }
  part.sizes = type.sizes;
  Array copy = frontend::copy_as(type, array.view(part));
  if (elements == Resizing::Elements::first_with_small_indices && copy.dtype == DType::i64) {
    std::vector<std::int64_t> indices = runtime::eager::read_elements<std::int64_t>(copy);
    for (std::int64_t& index : indices) {
      index %= index_limit;
    }
    runtime::eager::write_elements(copy, indices);
  }
  return copy;
}

ir::Call<ValueId> resized_call(ir::Call<ValueId> call, const Resizing& resizing) {
  for (std::size_t index = 0; index < call.arguments.size(); ++index) {
    const ir::Parameter::Kind kind = call.op->parameters[index].kind;
    const bool is_axis = kind == ir::Parameter::Kind::axis || kind == ir::Parameter::Kind::axes;
    const auto resize = [&](const SymInt& size) {
      const bool is_data = is_axis || call.op->name == "number";
      return is_data && size.is_constant() ? size : resizing.size(size);
    };
    if (auto* size = std::get_if<SymInt>(&call.arguments[index])) {
      *size = resize(*size);
    } else if (auto* sizes = std::get_if<ir::Shape>(&call.arguments[index])) {
      std::ranges::transform(*sizes, sizes->begin(), resize);
    }
  }
  return call;
}

/// Raises if the graph does not take such sizes.
Reproducer resized(const Reproducer& whole, const Resizing& resizing,
                   std::int64_t index_limit = 1) {
  const frontend::GraphScope scope(resizing.symbols, {}, whole.saved.exact_layouts);
  Reproducer result{
      {ir::Graph(), resizing.symbols, {}, whole.saved.exact_layouts}, {}, whole.frozen};
  ir::Graph& graph = result.saved.graph;
  const auto on_input = [&](const Node& node, std::size_t input) {
    return graph.add_placeholder(
        node.name, resized_type(node.types.front(), whole.inputs[input], resizing, input));
  };
  const auto on_call = [&](const Node& node, const ir::Values<ValueId>& values) {
    std::vector<ValueId> results =
        graph.add_call(resized_call(node.call.map(values), resizing), node.source);
    // A split of a smaller tensor may have more pieces, or fewer. Reading a lost one raises.
    results.resize(std::min(results.size(), node.types.size()));
    return results;
  };
  graph.add_output(ir::interpret<ValueId>(whole.saved.graph, on_input, on_call));
  result.saved.guards = scope.guards();
  for (std::size_t input = 0; input < whole.inputs.size(); ++input) {
    const ir::TensorType type =
        frontend::evaluated(graph.type_of(graph.inputs()[input]), scope.examples());
    result.inputs.push_back(
        resized_array(whole.inputs[input], type, resizing.elements, index_limit));
  }
  return result;
}

/// The constant sizes above 1 of the inputs, and of what is made from no tensor; largest first.
std::set<std::int64_t, std::greater<>> extents_of(const ir::Graph& graph) {
  std::set<std::int64_t, std::greater<>> extents;
  for (const Node& node : graph.nodes()) {
    const auto is_number = [&](ValueId operand) { return graph.type_of(operand).is_number; };
    if (node.types.empty() || !std::ranges::all_of(node.call.operands, is_number)) {
      continue;
    }
    for (const SymInt& size : node.types.front().sizes) {
      if (size.is_constant() && size.constant() > 1) {
        extents.insert(size.constant());
      }
    }
  }
  return extents;
}

/// The smallest first, then half, three quarters and so on.
std::set<std::int64_t> sizes_below(std::int64_t size) {
  std::set<std::int64_t> sizes = {1, 2};
  for (std::int64_t gap = size / 2; gap > 0; gap /= 2) {
    sizes.insert(size - gap);
  }
  sizes.erase(sizes.lower_bound(size), sizes.end());
  return sizes;
}

class Minimizer {
 public:
  Minimizer(Reproducer start, const std::function<bool(const Reproducer&)>& fails, double seconds)
      : result_{std::move(start)}, fails_(fails), seconds_(seconds) {}

  Minimized run() && {
    if (const std::size_t last = best().last; last != 0) {
      try_nodes(frontend::Lifetimes(graph()).window(best().first, last));
    }
    try_nodes(calls_of(graph()));
    for (bool shrank = true; shrank && has_time();) {
      shrank = drop_outputs();
      shrank |= drop_nodes();
      shrank |= simplify_inputs();
      shrank |= shrink_sizes();
    }
    return std::move(result_);
  }

 private:
  [[nodiscard]] const Reproducer& best() const { return result_.smallest; }
  [[nodiscard]] const ir::Graph& graph() const { return best().saved.graph; }

  bool has_time() {
    result_.is_finished = std::chrono::duration<double>(Clock::now() - began_).count() < seconds_;
    return result_.is_finished;
  }

  /// Takes what `edit` makes, if that is a graph and it fails. `variety` tells apart edits that
  /// differ only in their elements.
  bool attempt(const std::function<Reproducer()>& edit, int variety = 0) {
    if (!has_time()) {
      return false;
    }
    try {
      Reproducer candidate = edit();
      const std::size_t hash = std::hash<std::string>()(candidate.to_json());
      if (hash == best_hash_ || !tried_.emplace(hash, variety).second) {
        return false;
      }
      ++result_.trials;
      if (!fails_(candidate)) {
        return false;
      }
      result_.smallest = std::move(candidate);
      best_hash_ = hash;
    } catch (const Error&) {
      return false;
    }
    tried_.clear();
    return true;
  }

  bool try_nodes(const std::vector<bool>& kept) {
    return attempt([&] { return with_nodes(best(), kept, ends_of(graph(), kept)); });
  }

  /// Tries to do without runs of items: halves of them, then quarters, and so on down to each.
  bool drop_runs(const std::function<std::size_t()>& count,
                 const std::function<bool(std::size_t first, std::size_t last)>& try_without) {
    bool shrank = false;
    for (std::size_t length = count(); length > 0 && has_time(); length /= 2) {
      // From the end, since the front of a graph keeps its real inputs.
      for (std::size_t last = count(); last > 0 && has_time();) {
        const std::size_t first = last - std::min(length, last);
        shrank |= try_without(first, last);
        last = std::min(first, count());
      }
    }
    return shrank;
  }

  bool drop_outputs() {
    const auto try_without = [this](std::size_t first, std::size_t last) {
      std::vector<ValueId> outputs = graph().outputs();
      outputs.erase(outputs.begin() + first, outputs.begin() + last);
      return attempt([&] { return with_nodes(best(), calls_of(graph()), outputs); });
    };
    return drop_runs([this] { return graph().outputs().size(); }, try_without);
  }

  [[nodiscard]] std::vector<std::size_t> ops() const {
    std::vector<std::size_t> indices;
    for (std::size_t index = 0; index < graph().nodes().size(); ++index) {
      const Node& node = graph().nodes()[index];
      if (node.kind == Node::Kind::call && !frontend::is_literal(node)) {
        indices.push_back(index);
      }
    }
    return indices;
  }

  bool drop_nodes() {
    const auto try_without = [this](std::size_t first, std::size_t last) {
      const std::vector<std::size_t> indices = ops();
      std::vector<bool> kept = calls_of(graph());
      for (std::size_t position = first; position < last; ++position) {
        kept[indices[position]] = false;
      }
      return try_nodes(kept);
    };
    return drop_runs([this] { return ops().size(); }, try_without);
  }

  /// Makes sizes constant, layouts contiguous, and nothing frozen.
  bool simplify_inputs() {
    bool shrank = false;
    if (const std::vector<std::int64_t> values = values_of(best().saved.symbols); !values.empty()) {
      const auto value_of = [&](const SymInt& size) { return ir::evaluate(size, values); };
      shrank |= attempt([&] { return resized(best(), {.size = value_of}); });
    }
    for (std::size_t input = 0; input < best().inputs.size(); ++input) {
      const auto pack = [input](std::size_t each, ir::TensorType& type) {
        if (each == input) {
          type.strides = ir::TensorType::contiguous(type.dtype, type.sizes).strides;
        }
      };
      if (!ir::is_contiguous(best().inputs[input].type())) {
        shrank |=
            attempt([&] { return resized(best(), {best().saved.symbols, std::identity(), pack}); });
      }
    }
    if (std::ranges::count(best().frozen, true) > 0) {
      shrank |= attempt([&] {
        return Reproducer{best().saved, best().inputs, std::vector<bool>(best().inputs.size())};
      });
    }
    return shrank;
  }

  bool shrink_sizes() {
    bool shrank = false;
    for (std::size_t symbol = 0; symbol < best().saved.symbols.size(); ++symbol) {
      for (const std::int64_t smaller : sizes_below(best().saved.symbols[symbol].example)) {
        Resizing resizing{best().saved.symbols};
        resizing.symbols[symbol].example = smaller;
        if (try_resizing(resizing, smaller)) {
          shrank = true;
          break;
        }
      }
    }
    for (const std::int64_t extent : extents_of(graph())) {
      const auto fits = [&](std::int64_t smaller) { return shrink_extent(extent, smaller); };
      shrank |=
          extents_of(graph()).contains(extent) && std::ranges::any_of(sizes_below(extent), fits);
    }
    return shrank;
  }

  /// Sizes that are equal, or multiples, may have to change together or may be so by chance.
  bool shrink_extent(std::int64_t extent, std::int64_t smaller) {
    const auto replace = [=](const SymInt& size) { return size == extent ? smaller : size; };
    const auto scale = [=](const SymInt& size) {
      const bool is_multiple = size.is_constant() && size.constant() % extent == 0;
      return is_multiple ? size.constant() / extent * smaller : size;
    };
    if (try_resizing({best().saved.symbols, replace}, smaller) ||
        try_resizing({best().saved.symbols, scale}, smaller)) {
      return true;
    }
    for (std::size_t input = 0; input < best().inputs.size(); ++input) {
      for (std::int64_t axis = 0; axis < best().inputs[input].rank(); ++axis) {
        const auto replace_one = [=](std::size_t each, ir::TensorType& type) {
          if (each == input) {
            type.sizes[axis] = smaller;
          }
        };
        if (graph().type_of(graph().inputs()[input]).sizes[axis] == extent &&
            try_resizing({best().saved.symbols, std::identity(), replace_one}, smaller)) {
          return true;
        }
      }
    }
    return false;
  }

  /// The fault may lie in elements at either end, and an axis that shrinks may be indexed.
  bool try_resizing(Resizing resizing, std::int64_t smaller) {
    using enum Resizing::Elements;
    const bool has_indices = std::ranges::count(best().inputs, DType::i64, &Array::dtype) > 0;
    for (const Resizing::Elements elements : {first, last, first_with_small_indices}) {
      resizing.elements = elements;
      if ((has_indices || elements != first_with_small_indices) &&
          attempt([&] { return resized(best(), resizing, smaller); }, static_cast<int>(elements))) {
        return true;
      }
    }
    return false;
  }

  Minimized result_;
  const std::function<bool(const Reproducer&)>& fails_;
  const double seconds_;
  const Clock::time_point began_ = Clock::now();
  std::size_t best_hash_ = std::hash<std::string>()(best().to_json());
  /// The edits of the best reproducer so far that have been tried, and did not fail.
  std::set<std::pair<std::size_t, int>> tried_;
};

}  // namespace

Minimized minimize(Reproducer start, const std::function<bool(const Reproducer&)>& fails,
                   double seconds) {
  return Minimizer(std::move(start), fails, seconds).run();
}

}  // namespace frit::cli
