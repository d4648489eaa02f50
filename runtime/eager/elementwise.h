#pragma once

#include <cstdint>
#include <type_traits>
#include <vector>

#include "ir/ops/call.h"
#include "ir/ops/promotion.h"
#include "runtime/eager/elements.h"

namespace frit::runtime::eager {

/// A conversion that raises, in the name of `op`, for a number that an integer dtype cannot hold.
Array checked_conversion(const Array& array, DType dtype, ir::Op op,
                         ir::Limit limit = ir::Limit::none);

/// One call of a pointwise op, with its operands promoted and broadcast.
class Elementwise {
 public:
  Elementwise(const Array& out, const ir::Call<Array>& call);

  /// The promoted dtype.
  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] const Array& operand(std::size_t index) const { return arrays_.at(index + 1); }
  /// Adds an operand that has one value everywhere.
  void append(double setting);

  /// Applies a lambda with no captures, which takes a value of each operand. Of the wide types
  /// listed, the first that holds the dtype is used.
  template <class... Wide, class Function>
  void apply(Function /*function*/) const {
    const bool applied = (run<Wide>(loop<Wide, Function>) || ...);
    ensure(applied, "a kernel takes every dtype that its rule does");
  }

 private:
  /// Column 0 is for the results.
  template <class Wide>
  using Loop = void (*)(Wide* const* columns, std::int64_t count);

  template <class Wide, class Function>
  static void loop(Wide* const* columns, std::int64_t count) {
    const Function function;
    for (std::int64_t row = 0; row < count; ++row) {
      Wide& result = columns[0][row];
      if constexpr (std::is_invocable_v<Function, Wide>) {
        result = function(columns[1][row]);
      } else if constexpr (std::is_invocable_v<Function, Wide, Wide>) {
        result = function(columns[1][row], columns[2][row]);
      } else if constexpr (std::is_invocable_v<Function, Wide, Wide, Wide>) {
        result = function(columns[1][row], columns[2][row], columns[3][row]);
      } else {
        result = function(columns[1][row], columns[2][row], columns[3][row], columns[4][row]);
      }
    }
  }

  /// False if `Wide` is not a type for the dtype.
  template <class Wide>
  bool run(Loop<Wide> body) const;

  DType dtype_ = DType::boolean;
  /// The output, then the operands.
  std::vector<Array> arrays_;
};

}  // namespace frit::runtime::eager
