#pragma once

#include <frit/detail/leaves.h>

#include <memory>
#include <vector>

#include "frontend/compile/variant.h"
#include "frontend/python/values.h"

namespace frit::python {

/// The leaves for a flat sequence of torch tensors and numbers, which each call fills in again.
/// That allocates nothing, where importing a model's hundreds of parameters allocates twice for
/// each. The arrays have no owners, so the caller must keep the tensors alive. It needs the GIL.
class BorrowedArguments {
 public:
  /// For sequences like `items`, whose tree has this structure. Null if it holds anything else.
  static std::unique_ptr<BorrowedArguments> like(const nb::tuple& items, std::string structure);

  /// Whether a call of the variant needs nothing of its arguments once it has returned.
  static bool suit(const frontend::Variant& variant);

  /// False if the items differ in number or in kind, or if one cannot be read where it lies.
  [[nodiscard]] bool fill(const nb::tuple& items);

  [[nodiscard]] const detail::Leaves& leaves() const { return leaves_; }

 private:
  detail::Leaves leaves_;
  /// For each item, the array of its leaf. Null for a number.
  std::vector<runtime::Array*> arrays_;
};

}  // namespace frit::python
