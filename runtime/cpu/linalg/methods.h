#pragma once

#include "ir/ops/primitives/linalg.h"
#include "runtime/cpu/linalg/item.h"

namespace frit::runtime::linalg {

/// Does prim.linalg for one matrix whose elements are of type `T`.
template <class T>
void apply(ir::prim::Method method, Item& item);

}  // namespace frit::runtime::linalg
