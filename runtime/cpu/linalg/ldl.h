#pragma once

#include "runtime/cpu/linalg/item.h"

// The factorisation of symmetric and Hermitian matrices that may be indefinite. See `Method::ldl`.
namespace frit::runtime::linalg {

template <class T>
struct Ldl {
  static void factor(Item& item, bool is_hermitian);
  static void solve(Item& item, bool is_hermitian);
};

}  // namespace frit::runtime::linalg
