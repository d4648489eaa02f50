#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/aot/description.h"
#include "runtime/core/array.h"

namespace frit::runtime::aot {

/// The inputs of one call of a built model, and the symbols that they bind.
class Arguments {
 public:
  /// Raises unless the given arrays have the inputs' types. One that has another layout than the
  /// code was compiled for is copied.
  Arguments(std::span<const Input> inputs, std::span<const std::optional<Array>> given);

  [[nodiscard]] const Array& array(std::size_t input) const { return arrays_[input]; }
  /// The first `count`, of which those that no input binds are 0.
  [[nodiscard]] std::span<const std::int64_t> symbols(std::size_t count);

  /// Raises if an input shares memory with any of these weights, which the model writes.
  void check_apart_from(std::span<const Array> written_weights) const;

  /// Null if all of the guards hold, but for those that wait for a size that depends on data.
  [[nodiscard]] const ir::Guard* first_failure(std::span<const ir::Guard> guards,
                                               std::span<const int> bound_symbols) const;
  /// Such as "the model needs s1 <= 512; s1, size 1 of 'ids', is 600".
  [[nodiscard]] std::string describe_failure(const ir::Guard& guard) const;

  /// Gives the caller's arrays what the call has written to their copies.
  void write_back() const;

 private:
  /// Gives a symbol the value. Returns false if the form is a constant that differs from it.
  bool bind(const ir::SymInt& form, std::int64_t value);
  [[nodiscard]] Array accepted(const Input& input, const std::optional<Array>& given);
  [[nodiscard]] Array laid_out(const Input& input, const Array& given) const;
  void check_isolation(std::size_t written) const;

  std::span<const Input> inputs_;
  std::span<const std::optional<Array>> given_;
  detail::SmallVector<Array, 4> arrays_;
  detail::SmallVector<std::int64_t, 16> symbols_;
};

}  // namespace frit::runtime::aot
