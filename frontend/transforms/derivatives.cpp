// Each of these traces a function, and emits one primitive that holds the graph.

#include <frit/detail/transforms.h>
#include <frit/ops/factories.h>
#include <frit/ops/pointwise.h>
#include <frit/ops/views.h>

#include <utility>

#include "frontend/dispatch/control_flow.h"
#include "frontend/dispatch/dispatch.h"
#include "frontend/transforms/closure.h"
#include "ir/graph/bound_sizes.h"
#include "ir/ops/primitives/transforms.h"

namespace frit::detail {
namespace {

namespace prim = ir::prim;
using frontend::Closure;
using frontend::type_of;
using ir::joined;

/// How many times the code that this thread is tracing will be differentiated. A custom rule is
/// differentiated once less than its function, which is what ends the tracing of a rule that calls
/// its own function.
class Order {
 public:
  explicit Order(int order) : outer_(std::exchange(value(), order)) {}
  ~Order() { value() = outer_; }
  Order(const Order&) = delete;
  Order& operator=(const Order&) = delete;

  static int current() { return value(); }

 private:
  static int& value() {
    thread_local int order = 0;
    return order;
  }

  int outer_;
};

Closure trace_at(int order, const FlatFunction& function, const Tensors& like) {
  const Order scope(order);
  return {function, like};
}

void check_differentiable(std::string_view name, std::string_view what, const ir::Types& types,
                          bool takes_complex = true) {
  for (const ir::TensorType& type : types) {
    if (!ir::is_differentiable(type.dtype) || (!takes_complex && ir::is_complex(type.dtype))) {
      fail(Error::Kind::dtype, "{}: {} must be {}, got {}", name, what,
           takes_complex ? "floating or complex" : "floating", ir::example_type(type));
    }
  }
}

Closure trace_to_differentiate(std::string_view name, const FlatFunction& function,
                               const Tensors& primals) {
  if (primals.empty() || !std::ranges::all_of(primals, &Tensor::defined)) {
    fail(Error::Kind::argument, "{}: the arguments that are differentiated must hold tensors",
         name);
  }
  check_differentiable(name, "each argument that is differentiated", frontend::types_of(primals));
  return trace_at(Order::current() + 1, function, primals);
}

Tensors part_of(const Tensors& tensors, std::size_t first, std::size_t end) {
  return {tensors.begin() + static_cast<std::ptrdiff_t>(first),
          tensors.begin() + static_cast<std::ptrdiff_t>(end)};
}

/// The function's own outputs, with its writes.
Outputs run_forward(const Closure& function, const Tensors& operands) {
  const auto call = ir::call_of(prim::Jvp<Tensor>{function.graph(), {}, operands, {}, 0});
  return function.finish(function.dispatch(call), operands).outputs;
}

/// The derivatives alone, by either mode. Nothing is written.
Tensors derivatives_of(const Closure& function, const Tensors& operands, const Tensors& given,
                       bool is_reverse) {
  const Tensors primals = part_of(operands, 0, function.parameter_count());
  const Tensors captured = part_of(operands, primals.size(), operands.size());
  const auto count = static_cast<std::int64_t>(function.value_count());
  const Tensors results = function.dispatch(
      is_reverse ? ir::call_of(prim::Vjp{function.graph(), primals, captured, given})
                 : ir::call_of(prim::Jvp{function.graph(), primals, captured, given, count}));
  return part_of(results, function.graph().output_types().size(), results.size());
}

Sizes sizes_of(const ir::TensorType& type) {
  Sizes sizes;
  for (const ir::SymInt& size : type.sizes) {
    sizes.push_back(frontend::make_size(size));
  }
  return sizes;
}

Sizes concatenated(Sizes first, const Sizes& second) {
  for (const Size& size : second) {
    first.push_back(size);
  }
  return first;
}

/// The rows of an identity matrix, whose columns are dealt out to tensors of these types.
Tensors standard_basis(const ir::Types& types, Device device) {
  Size total = 0;
  for (const ir::TensorType& type : types) {
    total = total + frontend::make_size(type.numel());
  }
  const Tensor rows = unsqueeze(arange(total).to(device), 1);
  Tensors basis;
  Size start = 0;
  for (const ir::TensorType& type : types) {
    const Size count = frontend::make_size(type.numel());
    const Tensor ones = (rows == arange(count).to(device) + start).to(type.dtype);
    basis.push_back(reshape(ones, concatenated({total}, sizes_of(type))));
    start = start + count;
  }
  return basis;
}

Tensors call_custom(const Closure& function, const Closure& rule, const Tensors& arguments,
                    bool is_reverse) {
  if (!function.written().empty() || !rule.written().empty()) {
    fail(Error::Kind::unsupported,
         "a function with a custom derivative, and its rules, cannot "
         "write their arguments or the tensors that they capture");
  }
  if (!ir::bound_symbols_of(function.graph().graph()).empty() ||
      !ir::bound_symbols_of(rule.graph().graph()).empty()) {
    fail(Error::Kind::unsupported,
         "in a function with a custom derivative, and in its rules, a size can depend only on "
         "the arguments' values, and not inside a loop or a branch; keep the shape with where");
  }
  return function.dispatch(ir::call_of(prim::CustomDerivative{
      function.graph(), rule.graph(), arguments, function.captures(), rule.captures(),
      static_cast<std::int64_t>(function.value_count()), is_reverse}));
}

/// Traces a rule whose results must be like `wanted`. One that is undefined becomes zeros. Its
/// first parameters are the tensors that are `known`.
Closure trace_rule(std::string_view name, const FlatFunction& rule, const ir::Types& types,
                   const ir::Types& wanted, Device device, Tensors known = {}) {
  const auto checked = [&](const Tensors& given) {
    Tensors results = rule(given).values;
    for (std::size_t index = 0; index < std::min(results.size(), wanted.size()); ++index) {
      const ir::TensorType& type = wanted[index];
      Tensor& result = results[index];
      const bool is_zero = !result.defined() || !ir::is_differentiable(type.dtype);
      result = is_zero ? zeros(sizes_of(type), type.dtype, device) : result.to(type.dtype);
    }
    frontend::check_same_types({name, "tensor", "for the function", "for its rule"}, wanted,
                               results);
    return Outputs{results};
  };
  const Order scope(Order::current() - 1);
  known.resize(types.size());
  std::vector<frontend::NestedParameter> parameters;
  for (const ir::TensorType& type : ir::as_new_tensors(types)) {
    parameters.push_back({type, device, known[parameters.size()]});
  }
  return {checked, parameters};
}

}  // namespace

bool is_differentiating() {
  return Order::current() > 0;
}

Differentiated grad_on_tensors(const FlatFunction& function, const Tensors& primals) {
  const Closure traced = trace_to_differentiate("grad", function, primals);
  const ir::Types values = traced.value_types();
  if (values.size() != 1 || values.front().rank() != 0) {
    fail(Error::Kind::shape,
         "grad: the function must return one tensor of rank 0, got {}; sum it, "
         "or use vjp or jacrev",
         values.size() == 1 ? ir::example_type(values.front())
                            : fmt::format("{} tensors", values.size()));
  }
  check_differentiable("grad", "the function's result", values, /*takes_complex=*/false);
  const Tensors seed{ones({}, values.front().dtype, primals.front().device())};
  const auto call = ir::call_of(prim::Vjp{traced.graph(), primals, traced.captures(), seed});
  return traced.finish(traced.dispatch(call), joined(primals, traced.captures()));
}

Linearized vjp_on_tensors(const FlatFunction& function, const Tensors& primals) {
  const auto traced = std::make_shared<Closure>(trace_to_differentiate("vjp", function, primals));
  check_differentiable("vjp", "each result", traced->value_types());
  const Tensors operands = joined(primals, traced->captures());
  traced->forget_captures();
  // The caller may write them before it calls the pullback. Compiled code drops needless copies.
  Tensors saved;
  for (const Tensor& operand : operands) {
    saved.push_back(type_of(operand).is_number ? operand : frontend::dispatch("clone", operand));
  }
  return {run_forward(*traced, operands), {traced, saved}};
}

Tensors Pullback::operator()(const Tensors& cotangents) const {
  frontend::check_same_types({"vjp", "tensor", "as a result", "as a cotangent"},
                             function->value_types(), cotangents);
  return derivatives_of(*function, saved, cotangents, /*is_reverse=*/true);
}

Differentiated jvp_on_tensors(const FlatFunction& function, const Tensors& primals,
                              const Tensors& tangents) {
  const Closure traced = trace_to_differentiate("jvp", function, primals);
  frontend::check_same_types({"jvp", "tensor", "as a primal", "as a tangent"},
                             frontend::types_of(primals), tangents);
  const auto call = ir::call_of(prim::Jvp{traced.graph(), primals, traced.captures(), tangents,
                                          static_cast<std::int64_t>(traced.value_count())});
  return traced.finish(traced.dispatch(call), joined(primals, traced.captures()));
}

Differentiated jacobian_on_tensors(const FlatFunction& function, const Tensors& primals,
                                   const JacobianOptions& options) {
  const bool is_reverse = options.is_reverse;
  const std::string_view name = is_reverse ? "jacrev" : "jacfwd";
  const Closure traced = trace_to_differentiate(name, function, primals);
  const ir::Types values = traced.value_types();
  const ir::Types arguments = frontend::types_of(primals);
  check_differentiable(name, "each argument and result", joined(arguments, values),
                       /*takes_complex=*/false);
  if (values.empty()) {
    fail(Error::Kind::argument, "{}: the function must return a tensor", name);
  }

  const Tensors operands = joined(primals, traced.captures());
  const Tensors basis = standard_basis(is_reverse ? values : arguments, primals.front().device());
  const auto along_one = [&](const Tensors& direction) {
    return Outputs{derivatives_of(traced, operands, direction, is_reverse)};
  };
  const BatchAxes axes{std::vector<std::int64_t>(basis.size()), [](std::size_t) { return 0; }};
  const Tensors stacks =
      vmap_on_tensors(along_one, basis, axes, Randomness::error, options.chunk_size);

  Differentiated jacobian;
  Size value_start = 0;
  for (std::size_t value = 0; value < values.size(); ++value) {
    const Size rows = frontend::make_size(values[value].numel());
    Size primal_start = 0;
    for (std::size_t primal = 0; primal < primals.size(); ++primal) {
      const Size columns = primals[primal].numel();
      const Tensor block = is_reverse
                               ? narrow(stacks[primal], 0, value_start, rows)
                               : movedim(narrow(stacks[value], 0, primal_start, columns), 0, -1);
      const Sizes sizes = concatenated(sizes_of(values[value]), primals[primal].sizes());
      jacobian.derivatives.push_back(contiguous(reshape(block, sizes)));
      primal_start = primal_start + columns;
    }
    value_start = value_start + rows;
  }
  if (traced.output_count() > values.size() || !traced.written().empty()) {
    jacobian.outputs.aux = run_forward(traced, operands).aux;
  }
  return jacobian;
}

Tensors checkpoint_on_tensors(const std::function<Tensors()>& function) {
  const Closure traced([&](const Tensors& /*none*/) { return Outputs{function()}; }, Tensors());
  const auto call = ir::call_of(prim::Checkpoint{traced.graph(), traced.captures()});
  return traced.finish(traced.dispatch(call), traced.captures()).outputs.values;
}

Tensors custom_vjp_on_tensors(const FlatFunction& forward, const FlatFunction& backward,
                              const Tensors& arguments) {
  const Closure traced = trace_at(Order::current() - 1, forward, arguments);
  ir::Types residuals = traced.graph().output_types();
  residuals.resize(traced.output_count());
  residuals.erase(residuals.begin(), residuals.begin() + std::ssize(traced.value_types()));
  const Closure rule = trace_rule("custom_vjp", backward, joined(residuals, traced.value_types()),
                                  frontend::types_of(arguments), traced.device());
  return call_custom(traced, rule, arguments, /*is_reverse=*/true);
}

Tensors custom_jvp_on_tensors(const FlatFunction& function, const FlatFunction& rule,
                              const Tensors& arguments) {
  const Closure traced = trace_at(0, function, arguments);
  const ir::Types types = frontend::types_of(arguments);
  return call_custom(traced,
                     trace_rule("custom_jvp", rule, joined(types, types), traced.value_types(),
                                traced.device(), arguments),
                     arguments, /*is_reverse=*/false);
}

}  // namespace frit::detail
