#pragma once

#include <frit/compare.h>

#include <functional>

#include "frontend/compile/variant_cache.h"
#include "frontend/python/values.h"

namespace frit::python {

/// Compares a variant with the plain function, which `oracle` runs on the caller's real arguments
/// and state. `outline_of` makes the variant's result, and its assignments, of the leaves given.
Report compare_with_oracle(const frontend::VariantCache::Match& match,
                           const detail::Leaves& arguments,
                           const std::function<nb::object(const detail::Leaves&)>& outline_of,
                           nb::handle oracle, const Tolerance& tolerance, int threads);

}  // namespace frit::python
