#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "ir/base/dtypes.h"
#include "runtime/core/array.h"

// Moves elements between arrays, of any dtype and layout, and the few wide types in which kernels
// compute: std::int64_t, std::uint64_t, float, double and Complex. Every conversion is that of
// prim.cast, but `store` and `write_elements` reach a half through f32, as an op's result does.
namespace frit::runtime::eager {

using Complex = std::complex<double>;

/// Calls `visit(Wide{})` with the 64-bit integer or the double that holds a real `dtype` exactly.
template <class Visit>
decltype(auto) with_ordered_type(DType dtype, const Visit& visit) {
  if (ir::is_floating(dtype)) {
    return visit(double{});
  }
  if (dtype == DType::u64) {
    return visit(std::uint64_t{});
  }
  return visit(std::int64_t{});
}

/// The same for any dtype, with Complex for a complex one.
template <class Visit>
decltype(auto) with_wide_type(DType dtype, const Visit& visit) {
  if (ir::is_complex(dtype)) {
    return visit(Complex{});
  }
  return with_ordered_type(dtype, visit);
}

/// All the elements, in logical order.
template <class Wide>
std::vector<Wide> read_elements(const Array& array);

/// Takes one value for each element, in logical order.
template <class Wide>
void write_elements(const Array& out, const std::vector<Wide>& values);

/// Broadcasts and converts `source`, which must not overlap `out`. Within a dtype, bits are kept.
void copy_elements(const Array& out, const Array& source);

/// Uninitialised and contiguous.
Array allocate_contiguous(DType dtype, const Extents& sizes);
/// The array itself if it has that dtype, else a copy.
Array converted(const Array& array, DType dtype);
/// A view.
Array permuted(const Array& array, const ir::Axes& order);
/// A view.
Array broadcast_to(const Array& array, const Extents& sizes);

/// Evenly spaced elements of one array.
struct Run {
  DType dtype;
  std::byte* data;
  std::int64_t byte_step;
  std::int64_t count;
};

inline constexpr std::int64_t max_run_length = 1024;

/// Walks arrays of one shape together, in logical order, giving a run of each at a time.
void for_each_run(const std::vector<Array>& arrays,
                  const std::function<void(std::span<const Run> runs)>& visit);

template <class Wide>
void load(const Run& run, Wide* values);
template <class Wide>
void store(const Run& run, const Wide* values);

}  // namespace frit::runtime::eager
