#pragma once

// Branches and loops as a mode sees them: callables on flat lists of tensors. A mode that runs its
// ops calls them as a plain `if` or loop would, and a mode that records ops calls each of them
// once.
//
// A loop has its own copy of the carry and of each row of the xs, and all results are new
// contiguous tensors. A write to any other tensor is an ordinary write.

#include <frit/tensor.h>

#include <functional>
#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include "ir/types/tensor_type.h"

namespace frit::frontend {

using Tensors = std::vector<Tensor>;
using Block = std::function<Tensors(std::span<const Tensor> parameters)>;

/// The blocks have no parameters.
struct Cond {
  /// A bool of rank 0.
  Tensor pred;
  Block if_true;
  Block if_false;
};

/// Both blocks take the carry.
struct While {
  /// It gives one bool of rank 0.
  Block keep_going;
  Block body;
  Tensors carry;
};

/// As prim::For. The body takes (index, carry..., x...) and gives (carry..., y...).
struct For {
  Block body;
  Size count;
  Tensors carry;
  Tensors xs = {};
  bool reverse = false;
  /// Whether the body may give any y.
  bool has_ys = false;
};

struct ControlFlow : std::variant<Cond, While, For> {
  using variant::variant;

  /// Whether it takes a flow key, as the user's own do. One that replays a graph has its keys.
  bool takes_key = false;
};

/// A new contiguous tensor with the values, the names and the device of this one.
Tensor contiguous_copy(const Tensor& tensor);

/// How an error tells two lists of tensors apart, as in "carry 1 is f32[3] before the body".
struct Comparison {
  std::string_view function;
  std::string_view item;
  std::string_view in_first;
  std::string_view in_second;
};

/// Raises, showing both types, unless the lists agree in their dtypes and sizes.
void check_same_types(const Comparison& words, std::span<const ir::TensorType> first,
                      std::span<const Tensor> second);
std::vector<ir::TensorType> types_of(std::span<const Tensor> tensors);

}  // namespace frit::frontend
