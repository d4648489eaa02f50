#pragma once

// The transforms, on flat lists of tensors. Not for direct use.

#include <frit/tensor.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

namespace frit {

/// What random ops do under `vmap`.
enum class Randomness : std::uint8_t {
  error,
  same,       ///< One draw serves the whole batch.
  different,  ///< Each of the batch draws its own numbers.
};

namespace frontend {
class Closure;
}  // namespace frontend

namespace detail {

using Tensors = std::vector<Tensor>;

struct Outputs {
  Tensors values;
  /// These are not differentiated.
  Tensors aux = {};
};
using FlatFunction = std::function<Outputs(const Tensors& parameters)>;

struct Differentiated {
  Outputs outputs;
  Tensors derivatives;
};

/// The backward pass of one call of a function.
struct Pullback {
  std::shared_ptr<const frontend::Closure> function;
  /// Copies of what the call read.
  Tensors saved;

  Tensors operator()(const Tensors& cotangents) const;
};

struct Linearized {
  Outputs outputs;
  Pullback pullback;
};

Differentiated grad_on_tensors(const FlatFunction& function, const Tensors& primals);
Linearized vjp_on_tensors(const FlatFunction& function, const Tensors& primals);
Differentiated jvp_on_tensors(const FlatFunction& function, const Tensors& primals,
                              const Tensors& tangents);

struct JacobianOptions {
  bool is_reverse = true;
  std::optional<std::int64_t> chunk_size = {};
};
/// For each value in turn, a block for each primal. Of the outputs, it gives only the aux.
Differentiated jacobian_on_tensors(const FlatFunction& function, const Tensors& primals,
                                   const JacobianOptions& options);

struct BatchAxes {
  /// One for each input.
  std::vector<std::int64_t> in;
  /// Gives one for a result, once the function has been traced. Without one, it is not stacked.
  std::function<std::optional<std::int64_t>(std::size_t result)> out;
};
Tensors vmap_on_tensors(const FlatFunction& function, const Tensors& inputs, const BatchAxes& axes,
                        Randomness randomness, std::optional<std::int64_t> chunk_size);

/// Whether this thread is tracing a function that will be differentiated. If not, the functions
/// below are not needed.
bool is_differentiating();

Tensors checkpoint_on_tensors(const std::function<Tensors()>& function);

/// The aux outputs of `forward` are the residuals. `backward` takes those and then a cotangent for
/// each value, and gives one for each argument. An undefined one stands for zeros.
Tensors custom_vjp_on_tensors(const FlatFunction& forward, const FlatFunction& backward,
                              const Tensors& arguments);
/// `rule` takes the arguments and then their tangents, and gives the tangents of the values.
Tensors custom_jvp_on_tensors(const FlatFunction& function, const FlatFunction& rule,
                              const Tensors& arguments);

}  // namespace detail
}  // namespace frit
