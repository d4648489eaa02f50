#include "passes/transforms/autodiff.h"

#include <algorithm>
#include <memory>
#include <ranges>

#include "ir/base/dtypes.h"
#include "passes/transforms/accumulate.h"
#include "passes/transforms/derivative.h"
#include "passes/transforms/expand.h"

namespace frit::passes {
namespace {

const Derivative* derivative_of(const ir::Graph& graph, const ir::Node& node) {
  return find_derivative(node.call.map([&](ir::ValueId id) { return graph.type_of(id); }));
}

bool has_inexact_result(const ir::Node& node) {
  return std::ranges::any_of(node.types, ir::is_differentiable, &ir::TensorType::dtype);
}

template <class Annotated>
std::vector<Annotated> declared(std::vector<Annotated> results, const ir::Node& node) {
  for (std::size_t index = 0; index < results.size(); ++index) {
    results[index].value = as_declared(results[index].value, node.types[index]);
  }
  return results;
}

// Forward mode.

struct Dual {
  Value value;
  Tangent tangent = {};
};
using Duals = std::vector<Dual>;

Duals push_graph(Builder& builder, const ir::Graph& graph, const Duals& inputs,
                 const Origin& outer);

Duals push_call(Builder& builder, const ir::Graph& graph, const ir::Node& node,
                const ir::Call<Dual>& duals, const Origin& origin) {
  origin.apply_to(builder);
  const ir::Call<Value> call = duals.map(std::mem_fn(&Dual::value));
  const Tangents tangents = duals.map(std::mem_fn(&Dual::tangent)).operands;
  Pushed pushed;
  if (present(tangents).empty() || !has_inexact_result(node)) {
    pushed.results = builder.emit(call);
  } else if (const Derivative* derivative = derivative_of(graph, node)) {
    pushed = derivative->forward(call, tangents);
  } else if (const auto simpler = simpler_form(graph, node, call.operands, Next::differentiation)) {
    return push_graph(builder, *simpler, duals.operands, origin);
  } else {
    origin.refuse("the op has no derivative");
  }
  pushed.tangents.resize(pushed.results.size());
  Duals results;
  for (std::size_t index = 0; index < pushed.results.size(); ++index) {
    const ir::TensorType& type = node.types[index];
    results.push_back({pushed.results[index]});
    if (const Tangent& tangent = pushed.tangents[index];
        tangent && ir::is_differentiable(type.dtype)) {
      results.back().tangent = fitted_tangent(*tangent, type);
    }
  }
  return results;
}

Duals push_graph(Builder& builder, const ir::Graph& graph, const Duals& inputs,
                 const Origin& outer) {
  const auto on_input = [&](const ir::Node& node, std::size_t position) {
    return Dual{as_declared(inputs[position].value, node.types.front()), inputs[position].tangent};
  };
  const auto on_call = [&](const ir::Node& node, const ir::Values<Dual>& duals) {
    return declared(push_call(builder, graph, node, node.call.map(duals), outer.entered(node)),
                    node);
  };
  return ir::interpret<Dual>(graph, on_input, on_call);
}

// Reverse mode.

/// Where the cotangent of an active value is gathered.
using Slot = std::optional<std::size_t>;

struct Tracked {
  Value value;
  Slot slot = {};
};
using TrackedList = std::vector<Tracked>;

/// The calls of a forward pass that have active operands, each with its pullback.
class Tape {
 public:
  explicit Tape(Builder& builder) : builder_(builder) {}

  Tracked track(const Value& value, bool is_active) {
    if (!is_active || !ir::is_differentiable(value.dtype())) {
      return {value};
    }
    terms_.emplace_back();
    return {value, terms_.size() - 1};
  }

  TrackedList record(const ir::Graph& graph, const TrackedList& inputs, const Origin& outer) {
    const auto on_input = [&](const ir::Node& node, std::size_t position) {
      const auto& [value, slot] = inputs[position];
      return Tracked{as_declared(value, node.types.front()), slot};
    };
    const auto on_call = [&](const ir::Node& node, const ir::Values<Tracked>& values) {
      return declared(record_call(graph, node, node.call.map(values), outer.entered(node)), node);
    };
    return ir::interpret<Tracked>(graph, on_input, on_call);
  }

  /// Emits the backward pass.
  Tangents unwind(const TrackedList& outputs, const Tangents& cotangents,
                  const TrackedList& inputs) {
    add(outputs, cotangents);
    for (const Entry& entry : std::views::reverse(entries_)) {
      entry.origin.apply_to(builder_);
      if (const Tangents arrived = take(entry.results); !present(arrived).empty()) {
        add(entry.operands, entry.pullback(arrived));
      }
    }
    return take(inputs);
  }

 private:
  struct Entry {
    TrackedList operands;
    TrackedList results;
    Pullback pullback;
    Origin origin;
  };

  TrackedList record_call(const ir::Graph& graph, const ir::Node& node,
                          const ir::Call<Tracked>& tracked, const Origin& origin) {
    origin.apply_to(builder_);
    const ir::Call<Value> call = tracked.map(std::mem_fn(&Tracked::value));
    const Flags active = tracked.map([](const Tracked& x) { return x.slot.has_value(); }).operands;
    Taped taped;
    if (positions_of(active).empty() || !has_inexact_result(node)) {
      taped.results = builder_.emit(call);
    } else if (const Derivative* derivative = derivative_of(graph, node)) {
      taped = derivative->reverse(call, active);
    } else if (const auto simpler =
                   simpler_form(graph, node, call.operands, Next::differentiation)) {
      return record(*simpler, tracked.operands, origin);
    } else {
      // It is an error only if a cotangent gets this far.
      taped = {builder_.emit(call), [origin](const Tangents& /*cotangents*/) -> Tangents {
                 origin.refuse("the op has no derivative");
               }};
    }
    TrackedList results;
    for (const Value& result : taped.results) {
      results.push_back(track(result, taped.pullback != nullptr));
    }
    if (taped.pullback != nullptr) {
      entries_.push_back({tracked.operands, results, std::move(taped.pullback), origin});
    }
    return results;
  }

  void add(const TrackedList& values, const Tangents& cotangents) {
    for (std::size_t index = 0; index < std::min(values.size(), cotangents.size()); ++index) {
      const auto& [value, slot] = values[index];
      if (const Tangent& cotangent = cotangents[index]; slot && cotangent) {
        terms_[*slot].push_back(fitted_cotangent(*cotangent, value.type()));
      }
    }
  }

  Tangents take(const TrackedList& values) {
    Tangents totals;
    for (const Tracked& each : values) {
      const bool is_zero = !each.slot || terms_[*each.slot].empty();
      totals.push_back(is_zero ? Tangent() : accumulate(std::exchange(terms_[*each.slot], {})));
    }
    return totals;
  }

  Builder& builder_;
  std::vector<Entry> entries_;
  /// For each slot, the cotangents that have reached it.
  std::vector<ValueList> terms_;
};

}  // namespace

Pushed push_forward(Builder& builder, const ir::Graph& graph, const ValueList& inputs,
                    const Tangents& tangents) {
  Duals duals;
  for (const Value& input : inputs) {
    duals.push_back({input, tangents.at(duals.size())});
  }
  Pushed pushed;
  for (const Dual& output : push_graph(builder, graph, duals, {})) {
    pushed.results.push_back(output.value);
    pushed.tangents.push_back(output.tangent);
  }
  return pushed;
}

Taped record(Builder& builder, const ir::Graph& graph, const ValueList& inputs,
             const Flags& active) {
  const auto tape = std::make_shared<Tape>(builder);
  TrackedList tracked;
  for (const Value& input : inputs) {
    tracked.push_back(tape->track(input, active.at(tracked.size())));
  }
  const TrackedList outputs = tape->record(graph, tracked, {});
  Taped taped{.pullback = [tape, tracked, outputs](const Tangents& cotangents) {
    return tape->unwind(outputs, cotangents, tracked);
  }};
  std::ranges::transform(outputs, std::back_inserter(taped.results), &Tracked::value);
  return taped;
}

Value fitted_tangent(const Value& tangent, const ir::TensorType& type) {
  return broadcast_to(cast(tangent, type.dtype), type.sizes);
}

Value fitted_cotangent(Value cotangent, const ir::TensorType& type) {
  const std::int64_t added = cotangent.rank() - type.rank();
  ir::Axes repeated;
  for (std::int64_t axis = 0; axis < cotangent.rank() && added >= 0; ++axis) {
    if (axis < added || !ir::guard_equal(cotangent.size(axis), type.sizes[axis - added])) {
      repeated.push_back(axis);
    }
  }
  if (!repeated.empty()) {
    const Value total = sum(cotangent, repeated, keep_dims);
    cotangent = reshape(total, ir::Shape(total.sizes().begin() + added, total.sizes().end()));
  }
  return fitted_tangent(cotangent, type);
}

Flags are_present(const Tangents& tangents) {
  Flags flags;
  std::ranges::transform(tangents, std::back_inserter(flags), &Tangent::has_value);
  return flags;
}

ValueList present(const Tangents& tangents) {
  ValueList values;
  for (const Tangent& tangent : tangents) {
    if (tangent) {
      values.push_back(*tangent);
    }
  }
  return values;
}

Tangents dealt(const ValueList& values, const Flags& flags) {
  Tangents tangents;
  std::size_t next = 0;
  for (const bool flag : flags) {
    tangents.push_back(flag ? Tangent(values.at(next++)) : std::nullopt);
  }
  return tangents;
}

ValueList or_zeros(const Tangents& tangents, const ValueList& values) {
  ValueList filled;
  for (const Value& value : values) {
    const Tangent& tangent = tangents.at(filled.size());
    filled.push_back(tangent ? *tangent : zeros(value.builder(), value.type()));
  }
  return filled;
}

}  // namespace frit::passes
