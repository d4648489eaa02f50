#include "passes/lowering/lower.h"

#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "ir/base/dtypes.h"
#include "ir/graph/match.h"
#include "ir/ops/primitives/vendors.h"
#include "passes/loops/backend.h"
#include "passes/loops/decisions.h"
#include "passes/loops/stage_axes.h"
#include "passes/lowering/elements.h"
#include "passes/lowering/lower_attention.h"
#include "passes/lowering/lower_control_flow.h"
#include "passes/lowering/lower_custom_call.h"
#include "passes/lowering/lower_matmul.h"
#include "passes/lowering/materialize.h"
#include "passes/lowering/overwrites.h"
#include "passes/lowering/scatter_checks.h"
#include "passes/lowering/segments.h"
#include "passes/lowering/value_buffers.h"

namespace frit::passes {
namespace {

namespace prim = ir::prim;
using ir::BufferId;
using ir::Expr;
using ir::Shape;
using ir::SymInt;
using ir::TensorType;
using ir::ValueId;

Shape permuted(const Shape& index, const ir::Axes& order) {
  Shape result;
  for (const std::int64_t axis : order) {
    result.push_back(index[axis]);
  }
  return result;
}

/// The axes of a scatter's result. If the values are contiguous along an earlier axis than their
/// last, as a pooling gradient may be along its channels, the result is too.
ir::Axes scatter_order(const Shape& target, const Shape& index, Expr values) {
  ir::Axes order(target.size());
  std::iota(order.begin(), order.end(), 0);
  const Shape axes = axes_in(index);
  const SymInt innermost = axes.empty() ? 0 : axes[order_by_loads(axes, values).back()];
  if (!axes.empty() && innermost != axes.back()) {
    std::ranges::stable_partition(order,
                                  [&](std::int64_t axis) { return target[axis] != innermost; });
  }
  return order;
}

class Lowering final : public OuterLowering {
 public:
  Lowering(const ir::Graph& graph, const ir::Boundary& boundary, LoopContext& context,
           BufferId first_input)
      : graph_(graph),
        boundary_(boundary),
        context_(context),
        first_input_(first_input),
        elements_(graph, context),
        buffers_(graph, boundary, context, first_input) {
    for (const ir::Node& node : graph.nodes()) {
      for (const ValueId operand : node.call.operands) {
        if (operand.result > 0) {
          read_results_.insert(operand);
        }
      }
    }
  }

  std::vector<Operation> run() {
    for (std::size_t input = 0; input < boundary_.inputs.size(); ++input) {
      // The second branch of an If finds the inputs' storages already there.
      const BufferId buffer = first_input_ + input;
      if (buffer == context_.storages.size()) {
        context_.new_storage({});
      }
      context_.storages[buffer].layout = buffer_layout(boundary_.inputs[input]);
      context_.storages[buffer].place = {ir::Buffer::Kind::input, input};
      elements_.bind(graph_.inputs()[input], buffer);
    }
    const std::vector<std::size_t> copied = buffers_.assign_destinations();
    std::vector<Reason> required(graph_.nodes().size());
    if (context_.backend.traits.has_epilogues) {
      require_epilogue_ends(graph_, required);
    }
    for (const auto& [value, buffer] : buffers_.assigned()) {
      if (value.result == 0) {
        required[value.node] = stored::is_result;
      }
    }
    reasons_ = choose_stored(graph_, required, context_.costs);
    overwrites_ = find_overwrites(graph_, boundary_, reasons_);
    const std::vector<bool> is_deferred = context_.target.is_cpu()
                                              ? checks_left_to_scatters(graph_, overwrites_)
                                              : std::vector<bool>(required.size());
    for (std::uint32_t node = 0; node < required.size(); ++node) {
      const auto is_inlined = [&] { return elements_.prove_check({node}) || is_deferred[node]; };
      if (!reasons_[node].empty() && (!required[node].empty() || !is_inlined())) {
        const std::size_t first = operations_.size();
        const BufferId buffer = store({node});
        elements_.bind({node}, buffer);
        if (context_.decisions != nullptr) {
          context_.decisions->note_stored(buffer, {node, reasons_[node]}, first);
        }
      }
    }
    for (const std::size_t output : copied) {
      const TensorType layout = buffer_layout(boundary_.destinations[output].type);
      copy_into(buffers_.destination_storage(output, layout), graph_.outputs()[output],
                stored::is_result);
    }
    return std::move(operations_);
  }

 private:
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
    const ir::Node& node = graph_.node_of(value);
    if (!fills_own_buffer(graph_, node)) {
      const Shape index = context_.new_index(elements_.sizes_of(value));
      return finish({.value = elements_.at(value, index)}, value, index);
    }
    if (is_custom_call(node)) {
      return store_custom_call(value);
    }
    switch (ir::kind_of(node.call)) {
      case prim::Kind::reduce:
        return store(value, ir::as<prim::Reduce>(node.call));
      case prim::Kind::scan:
        return store(value, ir::as<prim::Scan>(node.call));
      case prim::Kind::segment_reduce:
        return store(value, ir::as<prim::SegmentReduce>(node.call));
      case prim::Kind::concat:
        return store(value, ir::as<prim::Concat>(node.call));
      case prim::Kind::contiguous:
        return store(value, ir::as<prim::Contiguous>(node.call));
      case prim::Kind::update:
        return store(value, ir::as<prim::Update>(node.call));
      case prim::Kind::scatter:
        return store(value, ir::as<prim::Scatter>(node.call));
      case prim::Kind::cond:
      case prim::Kind::while_loop:
      case prim::Kind::for_loop:
        lower_control_flow(graph_, node, *this, context_);
        return elements_.buffer_of(value).value();
      case prim::Kind::bind_size: {
        const auto symbol = static_cast<int>(ir::as<prim::BindSize>(node.call).symbol);
        return store(value, ir::LibraryCall{.work = ir::BindSize{symbol}, .dtype = DType::i64});
      }
      case prim::Kind::sort:
        return store(value, sort_call(ir::as<prim::Sort>(node.call)));
      case prim::Kind::attention:
      case prim::Kind::attention_backward:
        return store_attention(value);
      default:
        return store(value, matmul_call(graph_, node));
    }
  }

  /// Gives a stage its buffer, laid out as its loads are, and its axes.
  BufferId finish(Stage stage, ValueId value, const Shape& index) {
    const BufferId buffer = buffers_.storage_for(value, order_by_loads(index, stage.value));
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

  /// Copies a value into a buffer that is not its own.
  void copy_into(BufferId buffer, ValueId value, Reason reason) {
    map_into(buffer, value);
    if (context_.decisions != nullptr) {
      context_.decisions->values.emplace(buffer, Decisions::Value{value.node, reason});
    }
  }

  BufferId store(ValueId value, const prim::Reduce<ValueId>& reduce) {
    const Shape sizes = elements_.sizes_of(reduce.input);
    const Shape index = context_.new_index(elements_.sizes_of(value));
    Stage stage{.kind = Stage::Kind::reduce, .reduction = reduce.reduction};
    Shape input_index = index;
    for (const std::int64_t axis : reduce.axes) {
      const SymInt position = context_.new_index({sizes[axis]})[0];
      input_index.insert(input_index.begin() + axis, position);
      stage.ordered.push_back(position);
    }
    if (ir::finds_position(*stage.reduction)) {
      stage.position = context_.pool.index(stage.ordered[0]);
    }
    stage.ordered = axes_in(stage.ordered);
    stage.value = elements_.at(reduce.input, input_index);
    return finish(std::move(stage), value, index);
  }

  BufferId store(ValueId value, const prim::Scan<ValueId>& scan) {
    const auto [input, reduction, axis] = scan;
    const Shape index = context_.new_index(elements_.sizes_of(value));
    Stage stage{.ordered = axes_in({index[axis]}), .value = elements_.at(input, index)};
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

  BufferId store(ValueId value, const prim::SegmentReduce<ValueId>& reduce) {
    const Shape index = context_.new_index(elements_.sizes_of(value));
    return finish(segment_stage(reduce, index, elements_, context_), value, index);
  }

  BufferId store(ValueId value, const prim::Contiguous<ValueId>& contiguous) {
    const BufferId buffer = buffers_.storage_for(value, logical_order(value));
    map_into(buffer, contiguous.input);
    return buffer;
  }

  BufferId store(ValueId value, const prim::Concat<ValueId>& concat) {
    const auto& [pieces, axis] = concat;
    const BufferId buffer = buffers_.storage_for(value, logical_order(value));
    SymInt start = 0;
    for (const ValueId piece : pieces) {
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

  /// A buffer for an update or a scatter, filled with its base. It is laid out as the base is, or
  /// in `order` if the base is not stored.
  BufferId copy_base(ValueId value, ValueId base, const ir::Axes& order) {
    const bool is_stored =
        elements_.buffer_of(rearranged_source(graph_, reasons_, base)).has_value();
    const std::optional<ir::Strided> source = is_stored ? as_strided(base) : std::nullopt;
    const TensorType layout{graph_.type_of(base).dtype, elements_.sizes_of(base),
                            source ? source->strides : Shape()};
    const BufferId buffer = buffers_.storage_for(value, source ? ir::stride_order(layout) : order);
    if (source && same_layout(layout, context_.storages[buffer].layout)) {
      context_.storages[buffer].copy_of = source->buffer;
    }
    map_into(buffer, base);
    return buffer;
  }

  /// If the values come from elements of the base that the stage may have overwritten by then, they
  /// get a buffer. That is smaller than the copy of the base which would otherwise have to stay.
  void add_update(Stage stage, ValueId update, ValueId values, const Shape& index) {
    const std::optional<BufferId> base = context_.storages[stage.buffer()].copy_of;
    const auto may_be_overwritten = [&](Expr load) {
      return load->slot == base && (load->index != stage.address->index || !stage.ordered.empty());
    };
    if (overwrites_[update.node] && !stage.all_axes().empty() &&
        std::ranges::any_of(stage.loads(), may_be_overwritten)) {
      const BufferId buffer = context_.new_storage(TensorType::dense(
          stage.value->dtype, elements_.sizes_of(values), order_by_loads(index, stage.value)));
      copy_into(buffer, values, stored::outlives_source);
      stage.value = context_.element(buffer, index);
    }
    add(std::move(stage));
  }

  BufferId store(ValueId value, const prim::Update<ValueId>& update) {
    const BufferId buffer = copy_base(value, update.base, logical_order(value));
    const TensorType view{graph_.type_of(value).dtype, elements_.sizes_of(update.values),
                          canonical_sizes(update.strides)};
    const Shape index = context_.new_index(view.sizes);
    const SymInt offset = ir::canonical(update.offset) + dot(index, view.strides);
    Stage stage{
        .kind = Stage::Kind::update,
        .axes = axes_in(permuted(index, ir::stride_order(view))),
        .address = context_.pool.load(view.dtype, buffer, offset, context_.pool.truth(true)),
        .value = elements_.at(update.values, index)};
    add_update(std::move(stage), value, update.values, index);
    return buffer;
  }

  BufferId store(ValueId value, const prim::Scatter<ValueId>& scatter) {
    const Shape index = context_.new_index(elements_.sizes_of(scatter.values));
    const Shape target = elements_.indirect_index(value, scatter.indices, index);
    const Expr values = elements_.at(scatter.values, index);
    const BufferId buffer = copy_base(value, scatter.base, scatter_order(target, index, values));
    Stage stage{.kind = Stage::Kind::update,
                .address = context_.element(buffer, target, elements_.has_elements(value)),
                .value = values};
    stage.reduction = scatter.reduction;
    // Two iterations can meet at one element only if they agree on the axes that pass through.
    for (const SymInt& axis : axes_in(index)) {
      (contains(target, axis) ? stage.axes : stage.ordered).push_back(axis);
    }
    add_update(std::move(stage), value, scatter.values, index);
    return buffer;
  }

  // Library calls.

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
    return row_major_copy(value);
  }

  ir::Strided in_row_major(ValueId value) {
    const auto strided = as_strided(value);
    const DType dtype = graph_.type_of(value).dtype;
    const bool is_dense =
        strided && is_row_major({dtype, elements_.sizes_of(value), strided->strides});
    return is_dense ? *strided : row_major_copy(value);
  }

  ir::Strided row_major_copy(ValueId value) {
    const TensorType layout = row_major(graph_.type_of(value));
    const BufferId buffer = context_.new_storage(layout);
    copy_into(buffer, value, stored::is_rearranged);
    return {buffer, 0, layout.strides};
  }

  [[nodiscard]] ir::LibraryCall sort_call(const prim::Sort<ValueId>& sort) const {
    const Shape sizes = elements_.sizes_of(sort.keys);
    return {.work = ir::Sort{.length = sizes.back(), .count = ir::canonical(sort.count)},
            .dtype = graph_.type_of(sort.keys).dtype,
            .batch = {sizes.begin(), sizes.end() - 1}};
  }

  /// Completes a library call that has one result, in row-major order.
  BufferId store(ValueId value, ir::LibraryCall library_call) {
    const ir::Node& node = graph_.node_of(value);
    const BufferId buffer = library_call.result = buffers_.storage_for(value, logical_order(value));
    for (const ValueId operand : node.call.operands) {
      const bool needs_rows = library_call.operands.empty() && wants_channels_last(library_call);
      library_call.operands.push_back(in_memory(operand, needs_rows));
    }
    add(std::move(library_call), node);
    return buffer;
  }

  ir::Strided attention_result(ValueId value) {
    const BufferId buffer = buffers_.storage_for(value, tokens_before_heads(logical_order(value)));
    return {buffer, 0, context_.storages[buffer].layout.strides};
  }

  /// Stores the first element of each block of a value's matrices.
  ir::Strided by_blocks(ValueId value, std::array<std::int64_t, 2> block) {
    Shape sizes = elements_.sizes_of(value);
    const auto in_blocks = [](const SymInt& size, std::int64_t length) {
      return ir::ceil_div(size, length);
    };
    std::transform(sizes.end() - 2, sizes.end(), block.begin(), sizes.end() - 2, in_blocks);
    const auto layout = TensorType::contiguous(graph_.type_of(value).dtype, sizes);
    const BufferId buffer = context_.new_storage(layout);
    const Shape index = context_.new_index(sizes);
    Shape first = index;
    std::transform(index.end() - 2, index.end(), block.begin(), first.end() - 2, std::multiplies());
    add({.axes = axes_in(index),
         .address = context_.element(buffer, index),
         .value = elements_.at(value, first)});
    if (context_.decisions != nullptr) {
      context_.decisions->values.emplace(buffer,
                                         Decisions::Value{value.node, stored::is_rearranged});
    }
    return {buffer, 0, layout.strides};
  }

  /// Gives the buffer of the first result, and binds those of the others that are read.
  BufferId store_attention(ValueId first) {
    const ir::Node& node = graph_.node_of(first);
    ir::LibraryCall library_call = attention_call(graph_, node, attention_result(first));
    for (const ValueId operand : node.call.operands) {
      const auto blocks = blocks_of_mask(node, operand, elements_, context_);
      library_call.operands.push_back(blocks ? by_blocks(operand, *blocks) : in_memory(operand));
      if (blocks) {
        std::get<ir::Attention>(library_call.work).rules.blocks = blocks;
      }
    }
    add(std::move(library_call), node);
    auto& added = std::get<ir::LibraryCall>(operations_.back());
    for (ValueId value{first.node, 1}; value.result < node.types.size(); ++value.result) {
      if (!read_results_.contains(value)) {
        continue;
      }
      auto& result = std::get<ir::Attention>(added.work).results.at(value.result);
      bind_later_result(value, result.emplace(attention_result(value)).buffer);
    }
    return added.result;
  }

  /// Gives the buffer of the first result, and binds those of the others.
  BufferId store_custom_call(ValueId first) {
    const ir::Node& node = graph_.node_of(first);
    ir::CustomCall work = custom_call(graph_, node);
    std::vector<BufferId> buffers;
    for (ValueId value = first; value.result < node.types.size(); ++value.result) {
      const BufferId buffer = buffers_.storage_for(value, preferred_order(graph_, value));
      work.results.push_back({buffer, 0, context_.storages[buffer].layout.strides});
      buffers.push_back(buffer);
    }
    ir::LibraryCall library_call{.work = std::move(work),
                                 .dtype = graph_.type_of(node.call.operands.front()).dtype,
                                 .result = buffers.front()};
    const bool is_vendors = prim::is_vendor_call(ir::kind_of(node.call));
    for (const ValueId operand : node.call.operands) {
      library_call.operands.push_back(is_vendors ? in_row_major(operand) : in_memory(operand));
    }
    add(std::move(library_call), node);
    for (ValueId value{first.node, 1}; value.result < node.types.size(); ++value.result) {
      bind_later_result(value, buffers[value.result]);
    }
    return buffers.front();
  }

  /// For a result, other than the first, of the library call that was added last.
  void bind_later_result(ValueId value, BufferId buffer) {
    elements_.bind(value, buffer);
    if (context_.decisions != nullptr) {
      const Reason why =
          buffers_.assigned().contains(value) ? stored::is_result : stored::is_library_call;
      context_.decisions->values.emplace(buffer, Decisions::Value{value.node, why});
      context_.decisions->works.back().writes.push_back({buffer});
    }
  }

  // What branches and loops need.

  Elements& elements() override { return elements_; }

  ir::Strided place_of(ValueId value) override { return in_memory(value); }

  BufferId buffer_for(ValueId result, std::optional<ValueId> first) override {
    return first ? copy_base(result, *first, logical_order(result))
                 : buffers_.storage_for(result, logical_order(result));
  }

  void fill(BufferId buffer, ValueId value) override { copy_into(buffer, value, stored::is_carry); }

  [[nodiscard]] bool is_read_only(ValueId value) const override {
    const auto overwrites = [&](const ir::Destination& destination) {
      return destination.input && graph_.inputs()[*destination.input] == value;
    };
    return graph_.node_of(value).kind == ir::Node::Kind::placeholder &&
           std::ranges::none_of(boundary_.destinations, overwrites);
  }

  void finish(const ir::Node& node, ir::LibraryCall work,
              const std::vector<BufferId>& results) override {
    add(std::move(work), node);
    ValueId value{static_cast<std::uint32_t>(graph_.position_of(node))};
    for (const BufferId buffer : results) {
      elements_.bind(value, buffer);
      if (context_.decisions != nullptr) {
        context_.decisions->values.emplace(buffer, Decisions::Value{value.node, stored::is_carry});
      }
      const auto own = buffers_.assigned().find(value);
      if (own != buffers_.assigned().end() && own->second != buffer) {
        copy_into(own->second, value, stored::is_result);
      }
      ++value.result;
    }
  }

  const ir::Graph& graph_;
  const ir::Boundary& boundary_;
  LoopContext& context_;
  const BufferId first_input_;
  Elements elements_;
  ValueBuffers buffers_;
  Materialization reasons_;
  /// For each node, whether it is an update that should overwrite its base.
  std::vector<bool> overwrites_;
  std::vector<Operation> operations_;
  /// The values that are read, and are not their node's first result.
  std::unordered_set<ValueId> read_results_;
};

}  // namespace

std::vector<Operation> lower(const ir::Graph& graph, const ir::Boundary& boundary,
                             LoopContext& context, BufferId first_input) {
  return Lowering(graph, boundary, context, first_input).run();
}

}  // namespace frit::passes
