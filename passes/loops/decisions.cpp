#include "passes/loops/decisions.h"

#include <algorithm>
#include <utility>

#include "ir/base/dtypes.h"
#include "ir/ops/primitives/primitives.h"
#include "ir/sizes/loop_index.h"

namespace frit::passes {
namespace {

using ir::Expr;
using ir::Primitive;

int flops_of(Expr value) {
  if (value->kind != ir::ExprNode::Kind::apply || !ir::is_floating(value->dtype)) {
    return 0;
  }
  const Primitive primitive = value->primitive;
  if (primitive == Primitive::select || primitive == Primitive::cast ||
      primitive == Primitive::bitcast) {
    return 0;
  }
  return primitive == Primitive::fma ? 2 : 1;
}

/// The axes along which each of a stage's expressions varies.
class Variation {
 public:
  explicit Variation(const Stage& stage) : axes_(stage.all_axes()) {}

  /// Its operands must have been asked about.
  ir::Shape extents_for(Expr value) {
    ir::Shape& varying = known_[value->id];
    varying.clear();
    for (const ir::SymInt& axis : axes_) {
      const auto varies = [&](Expr operand) { return contains(known_.at(operand->id), axis); };
      if (ir::depends_on(value->index, axis) || std::ranges::any_of(value->operands, varies)) {
        varying.push_back(axis);
      }
    }
    return extents_of(varying);
  }

 private:
  ir::Shape axes_;
  std::unordered_map<int, ir::Shape> known_;
};

double flops_of(const ir::Matmul& matmul, const Decisions& sizes) {
  double flops = 2 * sizes.product_of({matmul.m, matmul.n, matmul.k});
  for (const ir::Window& window : matmul.windows) {
    // In a transposed convolution, only one tap in each stride meets an element.
    flops /= static_cast<double>(matmul.is_transposed ? window.stride : 1);
  }
  return flops;
}

double flops_of(const ir::Attention& attention, const Decisions& sizes) {
  const double queries = sizes.product_of({attention.queries});
  const double keys = sizes.product_of({attention.keys});
  const double diagonal = std::min(queries, keys);
  const double pairs = attention.rules.is_causal
                           ? (diagonal * (diagonal + 1) / 2) + ((queries - diagonal) * keys)
                           : queries * keys;
  const double width = sizes.product_of({attention.width});
  const double value_width = sizes.product_of({attention.value_width});
  return 2 * pairs *
         (attention.rules.is_backward ? (3 * width) + (2 * value_width) : width + value_width);
}

template <class Item>
void move_to_end(std::vector<Item>& from, std::vector<Item>& to) {
  to.insert(to.end(), from.begin(), from.end());
  from.clear();
}

}  // namespace

double Decisions::product_of(const ir::Shape& sizes) const {
  const ir::Replacer value_of = [this](const ir::Atom& variable) -> ir::SymInt {
    // Sizes that vary with a loop's index are described as in its first iteration.
    const bool is_size = variable.kind == ir::Atom::Kind::symbol && !ir::is_loop_index(variable);
    return is_size ? symbols.at(variable.id) : 0;
  };
  double product = 1;
  for (const ir::SymInt& size : sizes) {
    product *= std::max(static_cast<double>(ir::substitute(size, value_of).constant()), 0.0);
  }
  return product;
}

void Decisions::add(const Stage& stage) {
  Work work{.nodes = std::exchange(evaluated, {})};
  Variation variation(stage);
  for (const Expr value : stage.expressions()) {
    const double count = product_of(variation.extents_for(value));
    work.flops += count * flops_of(value);
    if (value->kind == ir::ExprNode::Kind::load) {
      work.reads.push_back({value->slot, count});
    }
  }
  if (stage.reduction && ir::is_floating(stage.value->dtype)) {
    work.flops += product_of(extents_of(stage.all_axes()));
  }
  const double written = product_of(variation.extents_for(stage.address));
  if (stage.kind == Stage::Kind::update) {
    // It must follow what filled the buffer, even if it reads none of that.
    work.reads.push_back({stage.buffer(), stage.reduction ? written : 0});
  }
  work.writes.push_back({stage.buffer(), written});
  works.push_back(std::move(work));
}

void Decisions::add(const ir::LibraryCall& library_call, const ir::Graph& graph,
                    const ir::Node& node) {
  if (const auto* compound = std::get_if<ir::Compound>(&library_call.work)) {
    Work& work = works.emplace_back(
        Work{.nodes = std::exchange(evaluated, {}), .parts = std::exchange(parts, {})});
    const auto whole = [](ir::BufferId buffer) { return Access{buffer}; };
    std::ranges::transform(library_call.reads(), std::back_inserter(work.reads), whole);
    std::ranges::transform(compound->writes, std::back_inserter(work.writes), whole);
    return;
  }
  Work work{.nodes = std::exchange(evaluated, {}), .writes = {{library_call.result}}};
  for (std::size_t index = 0; index < library_call.operands.size(); ++index) {
    work.reads.push_back({library_call.operands[index].buffer,
                          product_of(graph.type_of(node.call.operands[index]).sizes)});
  }
  if (const ir::Matmul* matmul = library_call.matmul()) {
    work.flops = product_of(library_call.batch) * flops_of(*matmul, *this);
  } else if (const auto* attention = std::get_if<ir::Attention>(&library_call.work)) {
    work.flops = product_of(library_call.batch) * flops_of(*attention, *this);
  }
  works.push_back(std::move(work));
}

void Decisions::add_parts(const Decisions& body, const std::vector<Storage>& all_storages) {
  for (const Work& work : body.works) {
    if (!work.parts.empty()) {
      parts.insert(parts.end(), work.parts.begin(), work.parts.end());
      continue;
    }
    Part part{.type = all_storages[work.writes.back().buffer].layout,
              .leaf_count = work.leaf_count};
    std::vector<std::uint32_t> nodes = work.nodes;
    std::ranges::sort(nodes);
    for (const std::uint32_t index : nodes) {
      const ir::Node& node = body.lowered.nodes()[index];
      if (ir::role_of(node.call) != ir::prim::Role::view && !node.call.operands.empty()) {
        part.sources.push_back(node.source);
      }
    }
    parts.push_back(std::move(part));
  }
}

void Decisions::note_stored(ir::BufferId buffer, Value value, std::size_t first) {
  values.emplace(buffer, value);
  for (Work& work : std::span(works).subspan(first)) {
    // Lowering names every buffer that it makes itself. The others come from `shape_stage`.
    const ir::BufferId written = work.writes.front().buffer;
    if (written == buffer ||
        values.emplace(written, Value{value.node, stored::is_partial}).second) {
      work.nodes.push_back(value.node);
    }
  }
  evaluated.clear();
}

void Decisions::refuse(std::size_t reader, ir::BufferId buffer, Reason reason) {
  for (Access& read : works[reader].reads) {
    if (read.buffer == buffer && read.reason.empty()) {
      read.reason = reason;
    }
  }
}

void Decisions::refuse_rest(std::size_t reader, Reason reason) {
  for (const Access& read : works[reader].reads) {
    refuse(reader, read.buffer, reason);
  }
}

void Decisions::merge(std::size_t from, std::size_t into) {
  if (from != into) {
    move_to_end(works[from].nodes, works[into].nodes);
    move_to_end(works[from].reads, works[into].reads);
    move_to_end(works[from].writes, works[into].writes);
    works[into].flops += std::exchange(works[from].flops, 0);
  }
}

void Decisions::keep(std::span<const std::size_t> order) {
  std::vector<Work> kept;
  kept.reserve(order.size());
  for (const std::size_t index : order) {
    kept.push_back(std::move(works[index]));
  }
  works = std::move(kept);
}

}  // namespace frit::passes
