#include "passes/complex/split_complex.h"

#include <algorithm>
#include <array>

#include "ir/base/dtypes.h"
#include "ir/graph/interpret.h"
#include "ir/types/layout.h"
#include "passes/complex/complex_math.h"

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

/// The primitives that only move or add elements, and so treat each part on its own.
constexpr std::array<std::string_view, 11> linear_primitives = {
    "prim.reshape", "prim.permute", "prim.broadcast", "prim.slice",  "prim.concat", "prim.gather",
    "prim.update",  "prim.select",  "prim.scatter",   "prim.reduce", "prim.scan",
};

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
    return call("prim.bitcast", cast(bits, DType::i32), DType::f32);
  };
  return {part(stored), part(stored >> part_bits)};
}

Value packed(const Complex& z, DType stored) {
  if (stored != DType::i64) {
    return call("stack", std::vector{z.re, z.im}, -1);
  }
  const auto bits = [](const Value& part) {
    return cast(call("prim.bitcast", part, DType::i32), DType::i64);
  };
  return (bits(z.re) & UINT32_MAX) | (bits(z.im) << part_bits);
}

/// The one reduction that the call names, if any.
std::optional<ir::Reduction> reduction_of(const SplitCall& call) {
  for (const ir::Argument& argument : call.arguments) {
    if (const auto* name = std::get_if<std::string>(&argument)) {
      return ir::parse_reduction(*name);
    }
  }
  return std::nullopt;
}

class Splitter {
 public:
  explicit Splitter(const ir::Boundary& boundary) : boundary_(boundary) {}

  ir::Graph run(const ir::Graph& decomposed) && {
    const auto on_input = [this](const Node& node, std::size_t position) {
      return input(node, position);
    };
    const auto on_call = [this](const Node& node, const ir::Values<Parts>& parts) {
      builder_.set_source(node.source);
      return std::array{split(node.call.map(parts), node.types.front().dtype)};
    };
    output(ir::interpret<Parts>(decomposed, on_input, on_call));
    return std::move(graph_);
  }

 private:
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

  Value on_real_parts(const SplitCall& call) {
    return builder_.emit(call.map([](const Parts& x) { return x.real; })).front();
  }

  /// Real operands, such as indices, serve both parts.
  Complex on_each_part(const SplitCall& call) {
    const auto imaginary = call.map([](const Parts& x) { return x.imag.value_or(x.real); });
    return {on_real_parts(call), builder_.emit(imaginary).front()};
  }

  Parts split(const SplitCall& call, DType result) {
    const auto is_complex = [](const Parts& x) { return x.imag.has_value(); };
    if (!ir::is_complex(result) && std::ranges::none_of(call.operands, is_complex)) {
      return on_real_parts(call);
    }
    const std::string& name = call.op->name;
    if (name == "prim.constant") {
      const Value real = builder_.constant(call.arguments.front(), ir::real_dtype(result));
      return Complex{real, zeros_like(real)};
    }
    const Parts& first = call.operands.front();
    const Parts& last = call.operands.back();
    if (name == "prim.real" || name == "prim.imag") {
      return name == "prim.real" ? first.real : first.complex().im;
    }
    if (name == "prim.complex") {
      return Complex{first.real, last.real};
    }
    if (name == "prim.matmul") {
      return matrix_product(first.complex(), last.complex());
    }
    if (std::ranges::count(linear_primitives, name) > 0) {
      return linear(call);
    }
    if (const auto primitive = call.op->traits.primitive) {
      return primitive == Primitive::cast ? converted(first, result)
                                          : scalar(*primitive, first.complex(), last.complex());
    }
    fail(Error::Kind::unsupported, "{}: cannot be compiled for complex numbers", name);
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
    if (call.op->name == "prim.scatter") {
      return scattered_product(call);
    }
    const auto accumulate = [&](const Value& terms, ir::Reduction how) {
      return passes::call(call.op->name, terms, ir::name_of(how), call.arguments.back());
    };
    return product_along(call.operands.front().complex(), accumulate);
  }

  Complex scattered_product(const SplitCall& call) {
    const Complex base = call.operands[0].complex();
    const Complex values = call.operands[1].complex();
    std::vector<Value> positions;
    for (const Parts& position : call.get<std::vector<Parts>>(2)) {
      positions.push_back(position.real);
    }
    const auto accumulate = [&](const Value& terms, ir::Reduction how) {
      const Value start = builder_.full(base.re.sizes(), how == ir::Reduction::prod, terms.dtype());
      return passes::call("prim.scatter", start, terms, positions, ir::name_of(how));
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
    return std::ranges::any_of(node.types, ir::is_complex, &ir::TensorType::dtype);
  });
}

ir::Graph split_complex(const ir::Graph& decomposed, ir::Boundary& boundary) {
  lay_out(boundary);
  return Splitter(boundary).run(decomposed);
}

}  // namespace frit::passes
