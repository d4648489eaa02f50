#include "passes/transforms/derivative.h"

#include <array>
#include <unordered_map>

#include "ir/base/dtypes.h"
#include "ir/ops/layers/windows.h"
#include "passes/transforms/linalg_rules.h"

namespace frit::passes {
namespace {

constexpr std::array families = {
    pointwise_derivatives, movement_derivatives,     reduction_derivatives,
    layer_derivatives,     higher_order_derivatives, linalg_derivatives,
};

/// Unlike `widened`, it leaves a number a number.
Value f32_if_half(const Value& x) {
  return ir::is_half(x.dtype()) ? cast(x, DType::f32) : x;
}

LinearRule in_f32(const LinearRule& rule) {
  return [rule](Point at, Tangents given) {
    at.call = at.call.map(f32_if_half);
    std::ranges::transform(at.results, at.results.begin(), f32_if_half);
    for (Tangent& tangent : given) {
      tangent = tangent ? f32_if_half(*tangent) : tangent;
    }
    return rule(at, given);
  };
}

/// The values of one side of a call: its operands, or its results.
using Side = const ValueList& (*)(const Point& at);

const ValueList& operands_of(const Point& at) {
  return at.call.operands;
}

const ValueList& results_of(const Point& at) {
  return at.results;
}

Flags are_inexact(const ValueList& values) {
  Flags flags;
  for (const Value& value : values) {
    flags.push_back(ir::is_differentiable(value.dtype()));
  }
  return flags;
}

/// Takes a rule from one side of a call to the other, and gives the rule that goes back. The
/// derivative of a linear map is the same everywhere, so it is taken at zero, and what the map
/// itself computes is dead code.
LinearRule transposed_rule(const LinearRule& rule, Side from, Side to) {
  return [=](const Point& at, const Tangents& given) {
    const bool is_jvp = from == operands_of;
    const Flags varies = is_jvp ? at.active : are_inexact(at.results);
    const ValueList known = joined(at.call.operands, at.results);
    const ValueList origin = chosen(or_zeros(Tangents(varies.size()), from(at)), varies);
    const ValueList inputs = joined(known, origin);

    Flags is_reached;
    const auto apply = [&](Builder& /*builder*/, const ValueList& inner) {
      const std::size_t operands = at.call.operands.size();
      const Point copy{{at.call.op, part_of(inner, 0, operands), at.call.arguments},
                       part_of(inner, operands, at.results.size()),
                       at.active};
      Tangents images = rule(copy, dealt(part_of(inner, known.size()), varies));
      images.resize(to(at).size());
      for (std::size_t index = 0; index < images.size(); ++index) {
        Tangent& image = images[index];
        const ir::TensorType& type = to(at)[index].type();
        if (!image || !given[index]) {
          image.reset();
        } else {
          image = is_jvp ? fitted_tangent(*image, type) : fitted_cotangent(*image, type);
        }
      }
      is_reached = are_present(images);
      return present(images);
    };
    const ir::Graph map = graph_of(types_of(inputs), apply);
    const Flags active = joined(Flags(known.size()), Flags(origin.size(), true));
    const Taped taped = record(builder_of(at.call), map, inputs, active);
    const Tangents found = part_of(taped.pullback(chosen(given, is_reached)), known.size());

    Tangents tangents(varies.size());
    for (std::size_t next = 0; const std::int64_t position : positions_of(varies)) {
      tangents[position] = found[next++];
    }
    return tangents;
  };
}

Derivative from_rules(std::string_view op, const LinearRule& jvp, const LinearRule& vjp) {
  const auto forward = [jvp](const ir::Call<Value>& call, const Tangents& tangents) {
    const Point at{call, builder_of(call).emit(call), are_present(tangents)};
    return Pushed{at.results, jvp(at, tangents)};
  };
  const auto reverse = [vjp](const ir::Call<Value>& call, const Flags& active) {
    const Point at{call, builder_of(call).emit(call), active};
    return Taped{at.results, [vjp, at](const Tangents& given) { return vjp(at, given); }};
  };
  return {std::string(op), forward, reverse};
}

Tangents apply_to_tangents(const Point& at, const Tangents& tangents) {
  ir::Call<Value> call = at.call;
  for (std::size_t index = 0; index < tangents.size(); ++index) {
    if (Value& operand = call.operands[index]; ir::is_differentiable(operand.dtype())) {
      operand = or_zeros({tangents[index]}, {operand}).front();
    }
  }
  const ValueList results = builder_of(call).emit(call);
  return {results.begin(), results.end()};
}

Value times_partial(Partial partial, const Point& at, const Value& t) {
  const DType dtype = ir::widened(at.result().dtype());
  const auto promoted = [dtype](const Value& x) { return cast(x, dtype); };
  return partial({promoted(t), promoted(at.operand()), promoted(at.call.operands.back()),
                  promoted(at.result()), at.call});
}

}  // namespace

const Derivative* find_derivative(const ir::Call<ir::TensorType>& call) {
  // It is never destroyed, because another thread may be compiling when the process exits.
  static const auto& table = *new auto([] {
    std::unordered_map<ir::Op, std::vector<Derivative>> by_op;
    for (const auto family : families) {
      for (Derivative& row : family()) {
        by_op[ir::op_named(row.op)].push_back(std::move(row));
      }
    }
    return by_op;
  }());
  if (const auto rows = table.find(call.op); rows != table.end()) {
    for (const Derivative& row : rows->second) {
      if (row.applies == nullptr || row.applies(call)) {
        return &row;
      }
    }
  }
  return nullptr;
}

Derivative by_jvp(std::string_view op, const LinearRule& jvp) {
  return by_both(op, jvp, transposed_rule(jvp, operands_of, results_of));
}

Derivative by_vjp(std::string_view op, const LinearRule& vjp) {
  return by_both(op, transposed_rule(vjp, results_of, operands_of), vjp);
}

Derivative by_both(std::string_view op, const LinearRule& jvp, const LinearRule& vjp) {
  return from_rules(op, in_f32(jvp), in_f32(vjp));
}

Derivative linear(std::string_view op, const LinearRule& transpose) {
  return from_rules(op, apply_to_tangents, transpose);
}

Derivative constant(std::string_view op) {
  const auto forward = [](const ir::Call<Value>& call, const Tangents& /*tangents*/) {
    return Pushed{builder_of(call).emit(call)};
  };
  const auto reverse = [](const ir::Call<Value>& call, const Flags& /*active*/) {
    return Taped{builder_of(call).emit(call)};
  };
  return {std::string(op), forward, reverse};
}

Derivative by_formula(std::string_view op, Formula formula) {
  const auto graph_for = [formula](const ir::Call<Value>& call) {
    return graph_of(types_of(call.operands), [&](Builder& /*builder*/, const ValueList& inputs) {
      return formula({call.op, inputs, call.arguments});
    });
  };
  const auto forward = [graph_for](const ir::Call<Value>& call, const Tangents& tangents) {
    return push_forward(builder_of(call), graph_for(call), call.operands, tangents);
  };
  const auto reverse = [graph_for](const ir::Call<Value>& call, const Flags& active) {
    return record(builder_of(call), graph_for(call), call.operands, active);
  };
  return {std::string(op), forward, reverse};
}

Derivative pointwise(std::string_view op, const std::vector<Partial>& partials) {
  const auto jvp = [partials](const Point& at, const Tangents& tangents) {
    Tangent total;
    for (std::size_t index = 0; index < tangents.size(); ++index) {
      if (const Tangent& t = tangents[index]; t && partials.at(index) != nullptr) {
        total = plus(total, times_partial(partials[index], at, *t));
      }
    }
    return Tangents{total};
  };
  const auto vjp = [partials](const Point& at, const Tangents& given) {
    Tangents cotangents(at.active.size());
    for (const std::int64_t index : positions_of(at.active)) {
      if (partials.at(index) != nullptr) {
        cotangents[index] = conj(times_partial(partials[index], at, conj(given.front().value())));
      }
    }
    return cotangents;
  };
  return from_rules(op, jvp, vjp);
}

Value conj(const Value& x) {
  return ir::is_complex(x.dtype()) ? call("conj_physical", x) : x;
}

Value real_product(const Value& x, const Value& t) {
  return ir::is_complex(x.dtype()) ? call("real", conj(x) * t) : x * t;
}

Tangent plus(const Tangent& left, const Tangent& right) {
  if (left && right) {
    return *left + *right;
  }
  return left ? left : right;
}

Tangents bilinear_jvp(const Point& at, const Tangents& tangents) {
  Tangent total;
  for (const std::int64_t index : positions_of(at.active)) {
    ir::Call<Value> term = at.call;
    term.operands[index] = tangents[index].value();
    total = plus(total, builder_of(term).emit(term).front());
  }
  return {total};
}

}  // namespace frit::passes
