#include "passes/complex/split_complex.h"

#include <algorithm>

#include "ir/base/dtypes.h"
#include "ir/graph/interpret.h"
#include "ir/graph/nesting.h"
#include "ir/types/layout.h"
#include "passes/complex/complex_math.h"
#include "passes/decompositions/rewrite.h"

namespace frit::passes {
namespace {

using ir::Node;
using ir::Primitive;

/// What stands for one value of the old graph.
struct Parts {
  Value real;
  std::optional<Value> imag = {};

  Parts(Value value) : real(std::move(value)) {}
  Parts(Complex value) : real(std::move(value.re)), imag(std::move(value.im)) {}

  [[nodiscard]] Complex complex() const { return {real, imag.value()}; }
};

using SplitCall = ir::Call<Parts>;

Value zeros_like(const Value& x) {
  return x.builder().full(x.sizes(), 0, x.dtype());
}

// In memory, a complex tensor is a real one with a last axis of 2. But a c64 that is written is one
// i64 word, real part first, so that a kernel stores whole vectors instead of every other element.

constexpr std::int64_t part_bits = 32;

void lay_out(ir::TensorType& type, bool is_written) {
  if (type.dtype == DType::c64 && is_written) {
    type.dtype = DType::i64;
  } else if (ir::is_complex(type.dtype)) {
    type = ir::as_parts(type);
  }
}

void lay_out(ir::Boundary& boundary) {
  for (ir::Destination& destination : boundary.destinations) {
    lay_out(destination.type, true);
    if (destination.input) {
      lay_out(boundary.inputs[*destination.input], true);
    }
  }
  for (ir::TensorType& input : boundary.inputs) {
    lay_out(input, false);
  }
}

Complex unpacked(const Value& stored) {
  if (stored.dtype() != DType::i64) {
    return {call("select", stored, -1, 0), call("select", stored, -1, 1)};
  }
  const auto part = [](const Value& bits) {
    return emit(prim::Bitcast{cast(bits, DType::i32), DType::f32});
  };
  return {part(stored), part(stored >> part_bits)};
}

Value packed(const Complex& z, DType stored) {
  if (stored != DType::i64) {
    return call("stack", std::vector{z.re, z.im}, -1);
  }
  const auto bits = [](const Value& part) {
    return cast(emit(prim::Bitcast{part, DType::i32}), DType::i64);
  };
  return (bits(z.re) & UINT32_MAX) | (bits(z.im) << part_bits);
}

std::optional<ir::Reduction> reduction_of(const SplitCall& call) {
  switch (ir::kind_of(call)) {
    case prim::Kind::reduce:
      return ir::as<prim::Reduce>(call).reduction;
    case prim::Kind::scan:
      return ir::as<prim::Scan>(call).reduction;
    case prim::Kind::scatter:
      return ir::as<prim::Scatter>(call).reduction;
    default:
      return std::nullopt;
  }
}

class Splitter {
 public:
  explicit Splitter(const ir::Boundary& boundary) : boundary_(boundary) {}

  ir::Graph run(const ir::Graph& decomposed) && {
    const auto on_input = [this](const Node& node, std::size_t position) {
      return input(node, position);
    };
    const auto on_call = [this](const Node& node, const ir::Values<Parts>& parts) {
      return split_node(node, parts);
    };
    output(ir::interpret<Parts>(decomposed, on_input, on_call));
    return std::move(graph_);
  }

  /// For the graph of a branch or a loop. Each complex input and output becomes two real ones.
  ir::Graph run_on_body(const ir::Graph& body) && {
    const auto on_input = [this](const Node& node, std::size_t /*position*/) -> Parts {
      const ir::TensorType& type = node.types.front();
      if (!ir::is_complex(type.dtype)) {
        return builder_.placeholder(node.name, type);
      }
      const auto part = ir::TensorType::contiguous(ir::real_dtype(type.dtype), type.sizes);
      return Complex{builder_.placeholder(node.name + ".re", part),
                     builder_.placeholder(node.name + ".im", part)};
    };
    const auto on_call = [this](const Node& node, const ir::Values<Parts>& parts) {
      return split_node(node, parts);
    };
    graph_.add_output(ids_of(side_by_side(ir::interpret<Parts>(body, on_input, on_call))));
    return std::move(graph_);
  }

 private:
  static std::vector<Value> side_by_side(const std::vector<Parts>& values) {
    std::vector<Value> reals;
    for (const Parts& value : values) {
      reals.push_back(value.real);
      if (value.imag) {
        reals.push_back(*value.imag);
      }
    }
    return reals;
  }

  std::vector<Parts> split_node(const Node& node, const ir::Values<Parts>& parts) {
    builder_.set_source(node.source);
    const SplitCall call = node.call.map(parts);
    return ir::role_of(call) == prim::Role::control_flow ? split_control_flow(call, node.types)
                                                         : split(call, node.types.front().dtype);
  }

  std::vector<Parts> split_control_flow(const SplitCall& call,
                                        const std::vector<ir::TensorType>& types) {
    ir::Call<Value> on_reals{call.op};
    for (std::size_t index = 0; index < call.arguments.size(); ++index) {
      if (std::holds_alternative<ir::OperandRange>(call.arguments[index])) {
        on_reals.push(side_by_side(call.get<std::vector<Parts>>(index)));
      } else {
        on_reals.push(call.arguments[index]);
      }
    }
    const std::vector<Value> reals = builder_.emit(ir::with_graphs(
        on_reals, [this](const ir::Graph& body) { return Splitter(boundary_).run_on_body(body); }));
    std::vector<Parts> results;
    auto next = reals.begin();
    for (const ir::TensorType& type : types) {
      const Value real = *next++;
      results.push_back(ir::is_complex(type.dtype) ? Parts(Complex{real, *next++}) : Parts(real));
    }
    return results;
  }

  Parts input(const Node& node, std::size_t position) {
    builder_.set_source({});
    const Value stored = builder_.placeholder(node.name, boundary_.inputs[position]);
    return ir::is_complex(node.types.front().dtype) ? Parts(unpacked(stored)) : Parts(stored);
  }

  void output(const std::vector<Parts>& results) {
    builder_.set_source({});
    std::vector<ir::ValueId> values;
    values.reserve(results.size());
    for (const Parts& result : results) {
      const DType stored = boundary_.destinations[values.size()].type.dtype;
      values.push_back((result.imag ? packed(result.complex(), stored) : result.real).id());
    }
    graph_.add_output(std::move(values));
  }

  std::vector<Value> on_real_parts(const SplitCall& call) {
    return builder_.emit(call.map([](const Parts& x) { return x.real; }));
  }

  /// Real operands, such as indices, serve both parts.
  Complex on_each_part(const SplitCall& call) {
    const auto imaginary = call.map([](const Parts& x) { return x.imag.value_or(x.real); });
    return {on_real_parts(call).front(), builder_.emit(imaginary).front()};
  }

  std::vector<Parts> split(const SplitCall& call, DType result) {
    const auto is_complex = [](const Parts& x) { return x.imag.has_value(); };
    if (ir::is_complex(result) || std::ranges::any_of(call.operands, is_complex)) {
      return {split_complex_call(call, result)};
    }
    const std::vector<Value> results = on_real_parts(call);
    return {results.begin(), results.end()};
  }

  Parts split_complex_call(const SplitCall& call, DType result) {
    if (call.op->traits.is_linear) {
      return linear(call);
    }
    const std::vector<Parts>& operands = call.operands;
    switch (ir::kind_of(call)) {
      case prim::Kind::constant: {
        const Value real =
            builder_.constant(ir::as<prim::Constant>(call).value, ir::real_dtype(result));
        return Complex{real, zeros_like(real)};
      }
      case prim::Kind::real:
        return operands.front().real;
      case prim::Kind::imag:
        return operands.front().complex().im;
      case prim::Kind::complex:
        return Complex{operands.front().real, operands.back().real};
      case prim::Kind::matmul:
        return complex_matmul(operands.front().complex(), operands.back().complex());
      case prim::Kind::cast:
        return converted(operands.front(), result);
      default:
        if (const auto primitive = call.op->traits.primitive) {
          return scalar(*primitive, operands.front().complex(), operands.back().complex());
        }
        fail(Error::Kind::unsupported, "{}: cannot be compiled for complex numbers", call.op->name);
    }
  }

  Complex linear(const SplitCall& call) {
    const auto reduction = reduction_of(call);
    if (!reduction || reduction == ir::Reduction::sum) {
      return on_each_part(call);
    }
    if (reduction != ir::Reduction::prod) {
      fail(Error::Kind::unsupported, "{}: cannot compile the {} of complex numbers", call.op->name,
           ir::name_of(*reduction));
    }
    if (const auto scatter = ir::match<prim::Scatter>(call)) {
      return scattered_product(*scatter);
    }
    const auto accumulate = [&](const Value& terms, ir::Reduction how) {
      const auto scan = ir::match<prim::Scan>(call);
      return scan ? emit(prim::Scan{terms, how, scan->axis})
                  : emit(prim::Reduce{terms, how, ir::as<prim::Reduce>(call).axes});
    };
    return product_along(call.operands.front().complex(), accumulate);
  }

  Complex scattered_product(const prim::Scatter<Parts>& scatter) {
    const Complex base = scatter.base.complex();
    const Complex values = scatter.values.complex();
    std::vector<Value> positions;
    positions.reserve(scatter.indices.size());
    for (const Parts& position : scatter.indices) {
      positions.push_back(position.real);
    }
    const auto accumulate = [&](const Value& terms, ir::Reduction how) {
      const Value start = builder_.full(base.re.sizes(), how == ir::Reduction::prod, terms.dtype());
      return emit(prim::Scatter{start, terms, positions, how});
    };
    const Complex product = apply_complex(Primitive::mul, base, product_along(values, accumulate));
    const Value ones = builder_.full(values.re.sizes(), 1, DType::i64);
    const Value is_reached = accumulate(ones, ir::Reduction::sum) > 0;
    return {where(is_reached, product.re, base.re), where(is_reached, product.im, base.im)};
  }

  static Parts converted(const Parts& x, DType dtype) {
    if (dtype == DType::boolean) {
      return (x.real != 0) | (x.complex().im != 0);
    }
    const Value real = cast(x.real, ir::real_dtype(dtype));
    if (!ir::is_complex(dtype)) {
      return real;
    }
    return Complex{real, x.imag ? cast(*x.imag, real.dtype()) : zeros_like(real)};
  }

  static Parts scalar(Primitive primitive, const Complex& z, const Complex& w) {
    if (primitive == Primitive::eq) {
      return (z.re == w.re) & (z.im == w.im);
    }
    if (primitive == Primitive::ne) {
      return (z.re != w.re) | (z.im != w.im);
    }
    return apply_complex(primitive, z, w);
  }

  const ir::Boundary& boundary_;
  ir::Graph graph_{ir::Graph::Form::functional};
  Builder builder_{graph_, Builder::Mode::decompose};
};

}  // namespace

bool has_complex_values(const ir::Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [](const Node& node) {
    return std::ranges::any_of(node.types, ir::is_complex, &ir::TensorType::dtype) ||
           std::ranges::any_of(node.call.subgraphs(), has_complex_values, &ir::Subgraph::graph);
  });
}

ir::Graph split_complex(const ir::Graph& decomposed, ir::Boundary& boundary) {
  lay_out(boundary);
  return Splitter(boundary).run(decomposed);
}

}  // namespace frit::passes
