#pragma once

#include <frit/compare.h>

#include <cstddef>
#include <functional>
#include <vector>

#include "frontend/compile/variant_cache.h"
#include "frontend/python/values.h"

namespace frit::python {

/// How a variant's tensors differ from the function's own, where it returns a view that a mirror
/// stands for. See `frit/_tracing/mirrors.py`.
struct MirroredResults {
  /// The positions of the tensors that are copies of such views.
  std::vector<std::size_t> copies;
  /// How many tensors, at the end, only serve to rebuild the views.
  std::size_t hidden = 0;
};

/// Compares a variant with the plain function, which `oracle` runs on the caller's real arguments
/// and state. `outline_of` makes the variant's result, and its assignments, of the leaves given.
Report compare_with_oracle(const frontend::VariantCache::Match& match,
                           const detail::Leaves& arguments, const MirroredResults& mirrored,
                           const std::function<nb::object(const detail::Leaves&)>& outline_of,
                           nb::handle oracle, const Tolerance& tolerance, int threads);

}  // namespace frit::python
