#pragma once

#include <memory>

#include "frontend/compile/variant_cache.h"

namespace frit::python {

/// The variant as it would be if it had captured the state among `arguments`, which a saved file
/// then holds as weights. It has what a Saver needs, and no machine code.
std::shared_ptr<const frontend::Variant> with_state_bound(
    const frontend::VariantCache::Match& match, const detail::Leaves& arguments);

}  // namespace frit::python
