#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "runtime/gpu/libraries/entry.h"
#include "runtime/gpu/libraries/work.h"

// What BLAS and the solvers share.
namespace frit::runtime::gpu {

/// A routine for each of LAPACK's types, in the order S, D, C, Z.
template <class... Parameters>
using Routines = std::array<Entry<Parameters...>, 4>;

/// A batch of column-major matrices, as prim.vendor_linalg has them. A batch of any other results
/// has only `at`.
struct ColumnMajor {
  const Array& array;

  [[nodiscard]] std::int64_t count() const { return array.sizes[0]; }
  [[nodiscard]] int rows() const { return narrowed(array.sizes[2]); }
  [[nodiscard]] int columns() const { return narrowed(array.sizes[1]); }
  /// The position of its routine among `Routines`.
  [[nodiscard]] std::size_t type() const {
    return (array.dtype == DType::f64 ? 1 : 0) + (array.sizes[3] == 2 ? 2 : 0);
  }
  [[nodiscard]] std::size_t element_bytes() const { return size_of(array.dtype) * array.sizes[3]; }
  [[nodiscard]] std::byte* at(std::int64_t index) const {
    return array.data + (index * (array.numel() / count()) * size_of(array.dtype));
  }

 private:
  static int narrowed(std::int64_t size) {
    if (size > INT32_MAX) {
      fail(Error::Kind::resource, "linear algebra on a GPU takes sizes up to {}, got {}", INT32_MAX,
           size);
    }
    return static_cast<int>(size);
  }
};

}  // namespace frit::runtime::gpu
