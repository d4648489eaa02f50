#include "passes/graph/functionalize.h"

#include <algorithm>
#include <functional>
#include <map>
#include <ranges>

#include "ir/base/dtypes.h"
#include "ir/graph/interpret.h"
#include "ir/graph/nesting.h"
#include "ir/ops/basic/views.h"
#include "ir/ops/primitives/primitives.h"
#include "ir/types/layout.h"
#include "passes/graph/storages.h"
#include "passes/graph/view_scatters.h"

namespace frit::passes {
namespace {

namespace prim = ir::prim;
using ir::Axes;
using ir::Graph;
using ir::Node;
using ir::Shape;
using ir::TensorType;
using ir::ValueId;

/// What a traced tensor holds, as a value of the functional graph. It is current if its storage has
/// been written exactly `writes` times.
struct Contents {
  ValueId value;
  int writes = -1;
};

/// The memory of a base that has been written.
struct Storage {
  /// Every element that the base covers, once each.
  TensorType layout;
  Contents contents;
};

TensorType canonical_layout(TensorType type) {
  type.sizes = canonical_sizes(type.sizes);
  type.strides = canonical_sizes(type.strides);
  return type;
}

/// The type, with its offset counted from the first element of `base`.
TensorType relative_to(const TensorType& base, TensorType type) {
  type.offset = type.offset - base.offset;
  return type;
}

/// Whether `view`, with its axes by falling stride, is a reshape of `base` ordered likewise.
bool covers_exactly(const TensorType& view, const TensorType& base) {
  if (!ir::known_equal(view.numel(), base.numel()) || !ir::known_equal(view.offset, base.offset)) {
    return false;
  }
  const TensorType ordered = ir::permuted(view, ir::stride_order(view));
  const auto strides = ir::view_strides(ir::permuted(base, ir::stride_order(base)), ordered.sizes);
  if (!strides) {
    return false;
  }
  for (std::int64_t axis = 0; axis < view.rank(); ++axis) {
    if (!ir::is_unit(ordered.sizes[axis]) &&
        !ir::known_equal((*strides)[axis], ordered.strides[axis])) {
      return false;
    }
  }
  return true;
}

/// Whether a result that is a view of a temporary is better stored without the rest of it.
bool stands_alone(const TensorType& view, const TensorType& base) {
  const auto bytes = [](const TensorType& type) {
    return type.numel() * static_cast<std::int64_t>(size_of(type.dtype));
  };
  return !ir::known_equal(bytes(view), bytes(base)) && ir::known_distinct_elements(view) &&
         std::ranges::all_of(view.strides, ir::provably_nonnegative);
}

class Functionalizer {
 public:
  explicit Functionalizer(const Graph& traced)
      : traced_(traced),
        bases_(find_bases(traced)),
        contents_(traced),
        view_operands_(traced.nodes().size()) {}

  /// The values of the walk are the traced graph's tensors, in which the result of a write is its
  /// destination. Their contents are looked up only when they are read, since writes change them.
  Functional run() && {
    const std::vector<ValueId> results = walk();
    store_written_inputs();
    store_results(results);
    graph_.add_output(std::move(outputs_));
    return {std::move(graph_), std::move(boundary_)};
  }

  /// For the graph of a call, which gets its inputs and gives its results by value.
  Graph run_by_value() && {
    for (const ValueId result : walk()) {
      outputs_.push_back(read(result));
    }
    graph_.add_output(std::move(outputs_));
    return std::move(graph_);
  }

 private:
  using Tensors = ir::Values<ValueId>;

  std::vector<ValueId> walk() {
    return ir::interpret<ValueId>(
        traced_, [this](const Node& node, std::size_t position) { return input(node, position); },
        [this](const Node& node, const Tensors& tensors) { return visit(node, tensors); });
  }

  ValueId input(const Node& node, std::size_t position) {
    const ValueId tensor = traced_.inputs()[position];
    source_ = node.source;
    contents_[tensor] = {graph_.add_placeholder(node.name, node.types.front()), 0};
    input_numbers_[tensor] = position;
    boundary_.inputs.push_back(node.types.front());
    return tensor;
  }

  std::vector<ValueId> visit(const Node& node, const Tensors& tensors) {
    const auto index = static_cast<std::uint32_t>(traced_.position_of(node));
    const std::vector<ValueId>& operands = node.call.operands;
    source_ = node.source;
    if (node.call.op->traits.writes) {
      if (!is_write_back(tensors(operands[0]), tensors(operands[1]))) {
        write(tensors(operands[0]), read(tensors(operands[1])));
      }
      return {tensors(operands[0])};
    }
    if (node.is_view) {
      // A view is made when it is read. Any operands after the first only lend it their types.
      std::ranges::transform(operands, std::back_inserter(view_operands_[index]),
                             std::cref(tensors));
      for (const ValueId operand : operands | std::views::drop(1)) {
        read(tensors(operand));
      }
    } else {
      auto call = node.call.map([&](ValueId operand) { return read(tensors(operand)); });
      if (ViewScatters::includes(call.op)) {
        contents_[{index}] = {scatters_.add(call, canonical_layout(node.types.front()), source_),
                              0};
      } else {
        emit_node(index, ir::with_graphs(std::move(call), functionalize_subgraph), 0);
      }
    }
    std::vector<ValueId> results;
    results.reserve(node.types.size());
    for (std::uint32_t result = 0; result < node.types.size(); ++result) {
      results.push_back({index, result});
    }
    return results;
  }

  template <template <class> class Prim>
  ValueId emit(const Prim<ValueId>& primitive) {
    return graph_.add_call(ir::call_of(primitive), source_).front();
  }

  template <class... Given>
  ValueId emit(std::string_view op, const Given&... given) {
    return graph_.add_call(ir::make_call<ValueId>(op, given...), source_).front();
  }

  void emit_node(std::uint32_t index, ir::Call<ValueId> call, int writes) {
    const Node& node = traced_.nodes()[index];
    const std::vector<ValueId> results = graph_.add_call(std::move(call), node.source);
    ensure(results.size() == node.types.size(), "the number of results is guarded");
    for (std::uint32_t result = 0; result < results.size(); ++result) {
      ensure(graph_.type_of(results[result]).dtype == node.types[result].dtype,
             "a result has the dtype that was traced");
      contents_[{index, result}] = {results[result], writes};
    }
  }

  // Reads.

  /// What the tensor holds now. Views that have gone stale are taken again, from the base down.
  ValueId read(ValueId tensor) {
    const ValueId base = bases_[tensor];
    const auto storage = storages_.find(base);
    const int writes = storage == storages_.end() ? 0 : storage->second.contents.writes;
    std::vector<ValueId> stale;
    for (ValueId link = tensor; contents_[link].writes != writes;) {
      if (link == base) {
        const TensorType& type = traced_.type_of(base);
        const ValueId whole = expanded(storage->second.contents.value, type);
        contents_[base] = {type.is_number ? emit("as_number", whole) : whole, writes};
      } else {
        stale.push_back(link);
        link = view_operands_[link.node].front();
      }
    }
    for (const ValueId view : std::views::reverse(stale)) {
      replay(view, writes);
    }
    return contents_[tensor].value;
  }

  void replay(ValueId view, int writes) {
    const Node& node = traced_.node_of(view);
    ir::Call<ValueId> call{node.call.op, {}, node.call.arguments};
    for (const ValueId operand : view_operands_[view.node]) {
      call.operands.push_back(contents_[operand].value);
    }
    if (node.call.op->name == "view") {
      call.op = ir::op_named("reshape");
    }
    // Taking every piece of a split again after each write to one of them would be quadratic.
    const bool was_taken = contents_[view].writes >= 0;
    if (const ir::Split* split = was_taken ? split_at(view.node) : nullptr) {
      const ir::Range& range = split->pieces[view.result];
      const ValueId piece =
          emit(prim::Slice{call.operands.front(), split->axis, range.start, range.length});
      contents_[view] = {emit(prim::Reshape{piece, traced_.type_of(view).sizes}), writes};
      return;
    }
    emit_node(view.node, std::move(call), writes);
  }

  const ir::Split* split_at(std::uint32_t index) {
    const auto [entry, is_new] = splits_.try_emplace(index);
    if (is_new) {
      const auto type_of = [this](ValueId operand) { return traced_.type_of(operand); };
      entry->second = ir::split_of(traced_.nodes()[index].call.map(type_of));
    }
    return entry->second ? &*entry->second : nullptr;
  }

  ValueId expanded(ValueId value, const TensorType& like) {
    const bool fits = std::ranges::equal(graph_.type_of(value).sizes, like.sizes, ir::known_equal);
    return fits ? value : emit("expand", value, like.sizes);
  }

  // Writes.

  /// Whether the source is the destination's own memory, just written, as at the end of Python's
  /// `x[1:] += y`.
  [[nodiscard]] bool is_write_back(ValueId destination, ValueId source) const {
    return bases_[destination] == bases_[source] && storages_.contains(bases_[source]) &&
           traced_.type_of(destination) == traced_.type_of(source);
  }

  void write(ValueId destination, ValueId value) {
    const TensorType view = canonical_layout(traced_.type_of(destination));
    if (ir::is_empty(view.sizes)) {
      return;
    }
    if (graph_.type_of(value).dtype != view.dtype || graph_.type_of(value).is_number) {
      value = emit(prim::Cast{value, view.dtype});
    }
    value = expanded(value, view);

    Storage& storage = storage_of(bases_[destination]);
    const TensorType& base = storage.layout;
    const ValueId before = storage.contents.value;
    // Where only one of the two is complex, the write is made on its parts.
    if (view.dtype == base.dtype) {
      value = updated(before, base, value, view);
    } else if (ir::is_complex(view.dtype)) {
      value = updated(before, base, emit("view_as_real", value), ir::as_parts(view));
    } else {
      value = updated(emit("view_as_real", before), ir::as_parts(base), value, view);
      value = emit("view_as_complex", value);
    }
    storage.contents = {value, storage.contents.writes + 1};
  }

  /// What `base` holds once `value` has been written to `view`.
  ValueId updated(ValueId before, const TensorType& base, ValueId value, const TensorType& view) {
    if (covers_exactly(view, base)) {
      return rearranged(value, view, base);
    }
    return emit(prim::Update{before, value, base.strides, view.strides, view.offset - base.offset});
  }

  /// Undoes the permutations and the reshape that lead from `base` to `view`.
  ValueId rearranged(ValueId value, const TensorType& view, const TensorType& base) {
    if (view.sizes == base.sizes && view.strides == base.strides) {
      return value;
    }
    const Axes base_order = ir::stride_order(base);
    value = emit("permute", value, ir::stride_order(view));
    value = emit(prim::Reshape{value, ir::permuted(base, base_order).sizes});
    return emit("permute", value, ir::inverse_permutation(base_order));
  }

  Storage& storage_of(ValueId base) {
    if (const auto found = storages_.find(base); found != storages_.end()) {
      return found->second;
    }
    Storage storage{canonical_layout(traced_.type_of(base)), contents_[base]};
    if (input_numbers_.contains(base) && !ir::guard_distinct_elements(storage.layout)) {
      drop_repeats(storage, traced_.node_of(base).name);
    }
    return storages_.emplace(base, std::move(storage)).first->second;
  }

  /// An input that was expanded has less memory than elements, and a write reaches every repeat.
  void drop_repeats(Storage& storage, const std::string& name) {
    TensorType& layout = storage.layout;
    for (std::int64_t axis = 0; axis < layout.rank(); ++axis) {
      if (ir::guard_equal(layout.strides[axis], 0)) {
        storage.contents.value = emit("narrow", storage.contents.value, axis, 0, 1);
        layout.sizes[axis] = 1;
      }
    }
    if (!ir::guard_distinct_elements(layout)) {
      fail(Error::Kind::unsupported,
           "copy_: cannot compile a write to part of input '{}', whose elements may share memory "
           "(sizes {}, strides {}); clone it first",
           name, ir::example_text(layout.sizes), ir::example_text(layout.strides));
    }
  }

  // What the caller sees.

  std::size_t add_destination(ValueId value, const TensorType& type,
                              std::optional<std::size_t> input) {
    outputs_.push_back(value);
    boundary_.destinations.push_back({relative_to(type, type), input});
    return outputs_.size() - 1;
  }

  void store_written_inputs() {
    for (const auto& [base, storage] : storages_) {
      if (const auto input = input_numbers_.find(base); input != input_numbers_.end()) {
        add_destination(storage.contents.value, storage.layout, input->second);
      }
    }
  }

  /// For each base, the result whose elements its destination holds: the base, or a lone view.
  [[nodiscard]] std::map<ValueId, ValueId> choose_stored(
      const std::vector<ValueId>& results) const {
    std::map<ValueId, ValueId> stored;
    for (const ValueId result : results) {
      const ValueId base = bases_[result];
      const bool is_lone = !stored.contains(base);
      const bool alone = is_lone && stands_alone(traced_.type_of(result), traced_.type_of(base));
      stored[base] = alone ? result : base;
    }
    return stored;
  }

  void store_results(const std::vector<ValueId>& results) {
    const std::map<ValueId, ValueId> stored = choose_stored(results);
    std::map<ValueId, std::size_t> numbers;
    for (const ValueId result : results) {
      const ValueId base = bases_[result];
      const TensorType& type = traced_.type_of(result);
      if (const auto input = input_numbers_.find(base); input != input_numbers_.end()) {
        boundary_.results.push_back(
            {ir::Returned::Base::input, input->second, relative_to(traced_.type_of(base), type)});
        continue;
      }
      const ValueId held = stored.at(base);
      const TensorType& held_type = traced_.type_of(held);
      if (!numbers.contains(base)) {
        numbers[base] = add_destination(read(held), held_type, std::nullopt);
      }
      boundary_.results.push_back(
          {ir::Returned::Base::destination, numbers[base], relative_to(held_type, type)});
    }
  }

  const Graph& traced_;
  const ir::ValueMap<ValueId> bases_;
  ir::ValueMap<Contents> contents_;
  /// For each node that is a view, its operands as tensors.
  std::vector<std::vector<ValueId>> view_operands_;
  std::map<ValueId, Storage> storages_;
  std::map<ValueId, std::size_t> input_numbers_;
  std::map<std::uint32_t, std::optional<ir::Split>> splits_;
  std::string source_;

  Graph graph_{Graph::Form::functional};
  ViewScatters scatters_{graph_};
  std::vector<ValueId> outputs_;
  ir::Boundary boundary_;
};

}  // namespace

Graph functionalize_subgraph(const Graph& graph) {
  if (graph.form() == Graph::Form::functional) {
    return graph;
  }
  const std::optional<Graph> exact = with_exact_aliasing(graph);
  return Functionalizer(exact ? *exact : graph).run_by_value();
}

Functional functionalize(const Graph& traced) {
  const std::optional<Graph> exact = with_exact_aliasing(traced);
  return Functionalizer(exact ? *exact : traced).run();
}

}  // namespace frit::passes
