#include "passes/loops/lower.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "ir/base/dtypes.h"
#include "passes/loops/backend.h"
#include "passes/loops/decisions.h"
#include "passes/loops/elements.h"
#include "passes/loops/lower_attention.h"
#include "passes/loops/lower_matmul.h"
#include "passes/loops/materialize.h"
#include "passes/loops/stage_axes.h"

namespace frit::passes {
namespace {

using ir::BufferId;
using ir::Expr;
using ir::Shape;
using ir::SymInt;
using ir::TensorType;
using ir::ValueId;

/// A buffer starts at the first element, whatever the offset of the tensor that it holds.
TensorType buffer_layout(const TensorType& type) {
  return {type.dtype, canonical_sizes(type.sizes), canonical_sizes(type.strides)};
}

bool same_layout(const TensorType& left, const TensorType& right) {
  if (left.sizes != right.sizes) {
    return false;
  }
  for (std::size_t axis = 0; axis < left.sizes.size(); ++axis) {
    if (left.sizes[axis] != 1 && !ir::known_equal(left.strides[axis], right.strides[axis])) {
      return false;
    }
  }
  return true;
}

bool is_row_major(const TensorType& type) {
  return same_layout(type, TensorType::contiguous(type.dtype, type.sizes));
}

Shape permuted(const Shape& index, const ir::Axes& order) {
  Shape result;
  for (const std::int64_t axis : order) {
    result.push_back(index[axis]);
  }
  return result;
}

/// The layout whose permutation by `order` is the given one.
TensorType unpermuted(const TensorType& layout, const ir::Axes& order) {
  TensorType source = layout;
  for (std::size_t axis = 0; axis < order.size(); ++axis) {
    source.sizes[order[axis]] = layout.sizes[axis];
    source.strides[order[axis]] = layout.strides[axis];
  }
  return source;
}

class Lowering {
 public:
  Lowering(const ir::Graph& graph, const ir::Boundary& boundary, LoopContext& context)
      : graph_(graph),
        boundary_(boundary),
        context_(context),
        elements_(graph, plan_.roles, context) {}

  std::vector<Operation> run() {
    for (std::size_t input = 0; input < boundary_.inputs.size(); ++input) {
      const BufferId buffer = context_.new_storage(buffer_layout(boundary_.inputs[input]));
      context_.storages[buffer].place = {ir::Buffer::Kind::input, input};
      elements_.bind(graph_.inputs()[input], buffer);
    }
    const std::vector<std::size_t> copied = assign_destinations();
    std::vector<Reason> required(graph_.nodes().size());
    if (context_.backend.traits.has_epilogues) {
      require_epilogue_ends(graph_, required);
    }
    for (const auto& [node, buffer] : assigned_) {
      required[node] = stored::is_result;
    }
    plan_ = choose_stored(graph_, required);
    for (std::uint32_t node = 0; node < required.size(); ++node) {
      if (!plan_.stored[node].empty()) {
        const std::size_t first = operations_.size();
        const BufferId buffer = store({node});
        elements_.bind({node}, buffer);
        if (context_.decisions != nullptr) {
          context_.decisions->note_stored(buffer, {node, plan_.stored[node]}, first);
        }
      }
    }
    for (const std::size_t output : copied) {
      const TensorType layout = buffer_layout(boundary_.destinations[output].type);
      copy_into(destination_storage(output, layout), graph_.outputs()[output], stored::is_result);
    }
    return std::move(operations_);
  }

 private:
  BufferId destination_storage(std::size_t output, TensorType layout) {
    const BufferId buffer = context_.new_storage(std::move(layout));
    Storage& storage = context_.storages[buffer];
    storage.is_result = true;
    if (const auto input = boundary_.destinations[output].input) {
      storage.replaces = *input;
    } else {
      storage.place = {ir::Buffer::Kind::destination, output};
    }
    return buffer;
  }

  [[nodiscard]] bool is_op(ValueId value, std::string_view name) const {
    const ir::Op op = graph_.node_of(value).call.op;
    return op != nullptr && op->name == name;
  }

  /// The layout that a node must have, if it cannot take just any.
  [[nodiscard]] std::optional<TensorType> fixed_layout(ValueId value) const {
    TensorType layout = buffer_layout(graph_.type_of(value));
    if (is_op(value, "prim.update")) {
      layout.strides = canonical_sizes(graph_.node_of(value).call.get<Shape>(2));
      return layout;
    }
    if (is_matmul(graph_.node_of(value)) || is_op(value, "prim.sort") ||
        is_op(value, "prim.contiguous")) {
      return TensorType::contiguous(layout.dtype, layout.sizes);
    }
    return std::nullopt;
  }

  /// Attention can write its results in any layout, where a permutation could only copy them.
  [[nodiscard]] bool is_permuted_attention(ValueId value) const {
    if (!is_op(value, "prim.permute")) {
      return false;
    }
    const ValueId source = graph_.node_of(value).call.operands[0];
    return is_attention(graph_.node_of(source)) || is_op(source, "prim.further_result");
  }

  /// Lets the nodes behind the outputs write straight to their destinations, and returns the
  /// outputs that need a copy.
  std::vector<std::size_t> assign_destinations() {
    std::vector<std::size_t> copied;
    for (std::size_t output = 0; output < boundary_.destinations.size(); ++output) {
      ValueId value = graph_.outputs()[output];
      TensorType layout = buffer_layout(boundary_.destinations[output].type);
      while (is_op(value, "prim.reshape") && is_row_major(layout)) {
        value = graph_.node_of(value).call.operands[0];
        layout = TensorType::contiguous(layout.dtype, elements_.sizes_of(value));
      }
      if (is_permuted_attention(value)) {
        const auto& call = graph_.node_of(value).call;
        layout = unpermuted(layout, call.get<ir::Axes>(1));
        value = call.operands[0];
      }
      const auto fixed = fixed_layout(value);
      const bool is_input = graph_.node_of(value).kind == ir::Node::Kind::placeholder;
      if (is_input || assigned_.contains(value.node) || (fixed && !same_layout(*fixed, layout))) {
        copied.push_back(output);
      } else {
        assigned_.emplace(value.node, destination_storage(output, layout));
      }
    }
    return copied;
  }

  /// Unless the layout is already settled, it has the axes in `order`.
  BufferId storage_for(ValueId value, const ir::Axes& order) {
    if (const auto assigned = assigned_.find(value.node); assigned != assigned_.end()) {
      return assigned->second;
    }
    const DType dtype = graph_.type_of(value).dtype;
    return context_.new_storage(
        fixed_layout(value).value_or(TensorType::dense(dtype, elements_.sizes_of(value), order)));
  }

  [[nodiscard]] ir::Axes logical_order(ValueId value) const {
    ir::Axes order(graph_.type_of(value).sizes.size());
    std::iota(order.begin(), order.end(), 0);
    return order;
  }

  /// The axes of `index` in the order of the buffer's strides.
  [[nodiscard]] Shape axes_for(BufferId buffer, const Shape& index) const {
    return axes_in(permuted(index, ir::stride_order(context_.storages[buffer].layout)));
  }

  void add(Stage stage) {
    const bool is_empty = contains(extents_of(stage.axes), 0);
    if (!is_empty && stage.address->kind == ir::ExprNode::Kind::load) {
      for (Stage& part : shape_stage(std::move(stage), context_)) {
        if (context_.decisions != nullptr) {
          context_.decisions->add(part);
        }
        operations_.emplace_back(std::move(part));
      }
    }
  }

  void add(ir::LibraryCall library_call, const ir::Node& node) {
    if (context_.decisions != nullptr) {
      context_.decisions->add(library_call, graph_, node);
    }
    operations_.emplace_back(std::move(library_call));
  }

  BufferId store(ValueId value) {
    switch (plan_.roles[value.node]) {
      case Role::reduce:
        return reduce(value);
      case Role::scan:
        return scan(value);
      case Role::wide_concat:
        return wide_concat(value);
      case Role::contiguous: {
        const BufferId buffer = storage_for(value, logical_order(value));
        map_into(buffer, graph_.node_of(value).call.operands[0]);
        return buffer;
      }
      case Role::update:
        return update(value);
      case Role::scatter:
        return scatter(value);
      case Role::library_call:
        if (is_op(value, "prim.further_result")) {
          return further_result(value);
        }
        return is_attention(graph_.node_of(value)) ? attention(value) : library_call(value);
      default:
        const Shape index = context_.new_index(elements_.sizes_of(value));
        return finish({.value = elements_.at(value, index)}, value, index);
    }
  }

  /// Gives a stage its buffer, laid out as its loads are, and its axes.
  BufferId finish(Stage stage, ValueId value, const Shape& index) {
    const BufferId buffer = storage_for(value, order_by_loads(index, stage.value));
    stage.address = context_.element(buffer, index);
    stage.axes = axes_for(buffer, index);
    std::erase_if(stage.axes, [&](const SymInt& axis) { return contains(stage.ordered, axis); });
    add(std::move(stage));
    return buffer;
  }

  void map_into(BufferId buffer, ValueId value) {
    const Shape index = context_.new_index(elements_.sizes_of(value));
    add({.axes = axes_for(buffer, index),
         .address = context_.element(buffer, index),
         .value = elements_.at(value, index)});
  }

  /// For a buffer that is not the value's own.
  void copy_into(BufferId buffer, ValueId value, Reason reason) {
    map_into(buffer, value);
    if (context_.decisions != nullptr) {
      context_.decisions->values.emplace(buffer, Decisions::Value{value.node, reason});
    }
  }

  BufferId reduce(ValueId value) {
    const auto& call = graph_.node_of(value).call;
    const auto reduced_axes = call.get<ir::Axes>(2);
    const Shape sizes = elements_.sizes_of(call.operands[0]);
    const Shape index = context_.new_index(elements_.sizes_of(value));
    Stage stage{.kind = Stage::Kind::reduce,
                .reduction = ir::parse_reduction(call.get<std::string>(1))};
    Shape input_index = index;
    for (const std::int64_t axis : reduced_axes) {
      const SymInt position = context_.new_index({sizes[axis]})[0];
      input_index.insert(input_index.begin() + axis, position);
      stage.ordered.push_back(position);
    }
    if (ir::finds_position(*stage.reduction)) {
      stage.position = context_.pool.index(stage.ordered[0]);
    }
    stage.ordered = axes_in(stage.ordered);
    stage.value = elements_.at(call.operands[0], input_index);
    return finish(std::move(stage), value, index);
  }

  BufferId scan(ValueId value) {
    const auto& call = graph_.node_of(value).call;
    const Shape index = context_.new_index(elements_.sizes_of(value));
    Stage stage{.ordered = axes_in({index[call.get<std::int64_t>(2)]}),
                .value = elements_.at(call.operands[0], index)};
    const ir::Reduction reduction = ir::parse_reduction(call.get<std::string>(1));
    if (!stage.ordered.empty()) {
      stage.kind = Stage::Kind::scan;
      stage.reduction = reduction;
    } else if (reduction == ir::Reduction::sum && ir::is_floating(stage.value->dtype)) {
      // A sum starts from +0, which -0 does not survive.
      const ir::Expr zero = context_.pool.real(stage.value->dtype, 0);
      stage.value = ir::apply(ir::Primitive::add, {zero, stage.value});
    }
    return finish(std::move(stage), value, index);
  }

  BufferId wide_concat(ValueId value) {
    const auto& call = graph_.node_of(value).call;
    const auto axis = call.get<std::int64_t>(1);
    const BufferId buffer = storage_for(value, logical_order(value));
    SymInt start = 0;
    for (const ValueId piece : call.operands) {
      const Shape sizes = elements_.sizes_of(piece);
      const Shape index = context_.new_index(sizes);
      Shape target = index;
      target[axis] = target[axis] + start;
      start = start + sizes[axis];
      add({.kind = Stage::Kind::update,
           .axes = axes_for(buffer, index),
           .address = context_.element(buffer, target),
           .value = elements_.at(piece, index)});
    }
    return buffer;
  }

  /// A buffer for an update or a scatter, filled with its base.
  BufferId copy_base(ValueId value) {
    const ValueId base = graph_.node_of(value).call.operands[0];
    const auto source = elements_.buffer_of(base);
    const BufferId buffer = storage_for(
        value, source ? ir::stride_order(context_.storages[*source].layout) : logical_order(value));
    if (source &&
        same_layout(context_.storages[*source].layout, context_.storages[buffer].layout)) {
      context_.storages[buffer].copy_of = source;
    }
    map_into(buffer, base);
    return buffer;
  }

  BufferId update(ValueId value) {
    const auto& call = graph_.node_of(value).call;
    const BufferId buffer = copy_base(value);
    const TensorType view{graph_.type_of(value).dtype, elements_.sizes_of(call.operands[1]),
                          canonical_sizes(call.get<Shape>(3))};
    const Shape index = context_.new_index(view.sizes);
    const SymInt offset = ir::canonical(call.get<SymInt>(4)) + dot(index, view.strides);
    add({.kind = Stage::Kind::update,
         .axes = axes_in(permuted(index, ir::stride_order(view))),
         .address = context_.pool.load(view.dtype, buffer, offset, context_.pool.truth(true)),
         .value = elements_.at(call.operands[1], index)});
    return buffer;
  }

  BufferId scatter(ValueId value) {
    const auto& call = graph_.node_of(value).call;
    const BufferId buffer = copy_base(value);
    const Shape index = context_.new_index(elements_.sizes_of(call.operands[1]));
    const Shape target = elements_.indirect_index(value, call.get<std::vector<ValueId>>(2), index);
    Stage stage{.kind = Stage::Kind::update,
                .address = context_.element(buffer, target, elements_.has_elements(value)),
                .value = elements_.at(call.operands[1], index)};
    if (const auto name = call.get<std::optional<std::string>>(3)) {
      stage.reduction = ir::parse_reduction(*name);
    }
    // Two iterations can meet at one element only if they agree on the axes that pass through.
    for (const SymInt& axis : axes_in(index)) {
      (contains(target, axis) ? stage.axes : stage.ordered).push_back(axis);
    }
    add(std::move(stage));
    return buffer;
  }

  std::optional<ir::Strided> as_strided(ValueId value) {
    const Shape index = context_.new_index(elements_.sizes_of(value));
    const Expr load = elements_.at(value, index);
    if (load->kind != ir::ExprNode::Kind::load || load->operands.size() > 1 ||
        !ir::is_true(load->operands[0])) {
      return std::nullopt;
    }
    ir::Strided strided{.buffer = load->slot};
    for (const SymInt& axis : index) {
      const auto stride = axis.is_constant() ? SymInt(0) : ir::stride_of(load->index, axis);
      const auto varies = [&](const SymInt& other) { return ir::depends_on(*stride, other); };
      if (!stride || std::ranges::any_of(axes_in(index), varies)) {
        return std::nullopt;
      }
      strided.strides.push_back(*stride);
    }
    strided.offset = load->index - dot(index, strided.strides);
    return strided;
  }

  ir::Strided in_memory(ValueId value, bool needs_contiguous_rows = false) {
    const auto strided = as_strided(value);
    if (strided && (!needs_contiguous_rows || strided->strides.back() == 1 ||
                    elements_.sizes_of(value).back() == 1)) {
      return *strided;
    }
    const auto layout =
        TensorType::contiguous(graph_.type_of(value).dtype, elements_.sizes_of(value));
    const BufferId buffer = context_.new_storage(layout);
    copy_into(buffer, value, stored::is_rearranged);
    return {buffer, 0, layout.strides};
  }

  BufferId library_call(ValueId value) {
    const ir::Node& node = graph_.node_of(value);
    const std::vector<ValueId>& operands = node.call.operands;
    ir::LibraryCall library_call{.dtype = graph_.type_of(operands[0]).dtype};
    if (is_matmul(node)) {
      library_call = matmul_call(graph_, node);
    } else {
      const Shape sizes = elements_.sizes_of(value);
      library_call.work =
          ir::Sort{.length = elements_.sizes_of(operands[0]).back(), .count = sizes.back()};
      library_call.batch.assign(sizes.begin(), sizes.end() - 1);
    }
    const BufferId buffer = library_call.result = storage_for(value, logical_order(value));
    for (const ValueId operand : operands) {
      const bool needs_rows = library_call.operands.empty() && wants_channels_last(library_call);
      library_call.operands.push_back(in_memory(operand, needs_rows));
    }
    add(std::move(library_call), node);
    return buffer;
  }

  ir::Strided attention_result(ValueId value) {
    const BufferId buffer = storage_for(value, tokens_before_heads(logical_order(value)));
    return {buffer, 0, context_.storages[buffer].layout.strides};
  }

  BufferId attention(ValueId value) {
    const ir::Node& node = graph_.node_of(value);
    ir::LibraryCall library_call = attention_call(graph_, node, attention_result(value));
    for (const ValueId operand : node.call.operands) {
      library_call.operands.push_back(in_memory(operand));
    }
    const BufferId buffer = library_call.result;
    operation_of_.emplace(value.node, operations_.size());
    add(std::move(library_call), node);
    return buffer;
  }

  BufferId further_result(ValueId value) {
    const auto& call = graph_.node_of(value).call;
    const std::size_t operation = operation_of_.at(call.operands[0].node);
    auto& library_call = std::get<ir::LibraryCall>(operations_[operation]);
    auto& result = std::get<ir::Attention>(library_call.work).results.at(call.get<std::int64_t>(2));
    const BufferId buffer = result.emplace(attention_result(value)).buffer;
    if (context_.decisions != nullptr) {
      context_.decisions->works[operation].writes.push_back({buffer});
    }
    return buffer;
  }

  const ir::Graph& graph_;
  const ir::Boundary& boundary_;
  LoopContext& context_;
  Materialization plan_;
  Elements elements_;
  std::unordered_map<std::uint32_t, BufferId> assigned_;
  std::vector<Operation> operations_;
  /// For the nodes that may have further results.
  std::unordered_map<std::uint32_t, std::size_t> operation_of_;
};

}  // namespace

std::vector<Operation> lower(const ir::Graph& graph, const ir::Boundary& boundary,
                             LoopContext& context) {
  return Lowering(graph, boundary, context).run();
}

}  // namespace frit::passes
