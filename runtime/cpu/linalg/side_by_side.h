#pragma once

#include <bitset>
#include <span>

#include "runtime/cpu/linalg/item.h"

// Factorisations and solves of small real matrices, with one item of a batch in each lane of the
// widest vectors. LAPACK would spend its time on calls and on loops of a few elements.
//
// Each function takes at most as many items as there are lanes. It gives those that met a zero
// pivot or a number that is not finite. LAPACK must do them again, as it defines their results.
namespace frit::runtime::linalg {

/// The matrices of all lanes must stay in cache.
inline constexpr int64_t largest_side_by_side_order = 32;

using Irregular = std::bitset<16>;

template <class Real>
struct SideBySide {
  static Irregular cholesky(std::span<Item> items);
  /// For square matrices.
  static Irregular lu(std::span<Item> items);
  static Irregular solve(std::span<Item> items, Triangle triangle, bool has_unit_diagonal);
};

}  // namespace frit::runtime::linalg
