#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ir/ops/primitives/primitives.h"

// The library calls that selection gives on a GPU. They take their tensors as the vendors'
// libraries do: but for the matmul's operands, all are stored in row-major order with no gaps. The
// permutations that lead to those orders are ordinary nodes, which fuse with their neighbours.
//
// A library may still decline a call when it runs. The call is then compiled as a function of its
// own, in which passes/gpu/library/ decomposes it.
namespace frit::ir::prim {

/// A prim.matmul of two halves with f32 sums, or of i8 with i32 sums.
template <class T>
struct MixedMatmul {
  static constexpr Kind kind = Kind::mixed_matmul;
  T left;
  T right;
  /// That of the sums, or the operands' half, to which they are then rounded.
  DType dtype;
  auto fields() const { return std::tie(left, right, dtype); }
};

/// A prim.attention of halves [batch, length, heads, width]. It gives its result in that order, and
/// the logsumexp [batch, heads, length].
template <class T>
struct VendorAttention {
  static constexpr Kind kind = Kind::vendor_attention;
  T query;
  T key;
  T value;
  bool is_causal;
  double scale;
  /// With these three, it is a prim.attention_backward instead.
  Optional<T> gradient = {};
  Optional<T> result = {};
  Optional<T> logsumexp = {};
  auto fields() const {
    return std::tie(query, key, value, is_causal, scale, gradient, result, logsumexp);
  }
};

/// One of the three products of images [batch, groups * channels, sizes...], filters [groups *
/// features, channels, taps...] and feature maps [batch, groups * features, outputs...].
template <class T>
struct VendorConvolution {
  static constexpr Kind kind = Kind::vendor_convolution;
  /// Two of these are given, and the third is the result.
  Optional<T> images;
  Optional<T> filters;
  Optional<T> maps;
  Shape result_sizes;
  /// As for a mixed matmul, if the operands are halves.
  DType dtype;
  std::int64_t groups;
  Axes strides;
  Axes dilations;
  Axes padding_before;
  Axes padding_after;
  /// Whether the second axis of all three tensors comes last instead.
  bool is_channels_last;
  bool is_deterministic;
  auto fields() const {
    return std::tie(images, filters, maps, result_sizes, dtype, groups, strides, dilations,
                    padding_before, padding_after, is_channels_last, is_deterministic);
  }
};

/// A routine of LAPACK or BLAS on each of a batch of column-major matrices [batch, N, M, parts],
/// where a real element has one part and a complex one has two. Neither M nor N is 0. The first
/// result is what the routine leaves in a copy of `matrices`. With K = min(M, N), the others are:
///
///   potrf  info                              of the lower triangle
///   getrf  pivots [K], info
///   geqrf  tau [K, parts], info
///   orgqr  info                              `other` is tau
///   syevd  values [N], info                  of the lower triangle; `options` is "V" or "N"
///   gesvd  U, values [K], V^H, info          M >= N; `options` is "A", "S" or "N"
///   trsm   none                              `other` is the triangle; `options` is "L" or "U",
///                                            and then "U" for a unit diagonal or else "N"
template <class T>
struct VendorLinalg {
  static constexpr Kind kind = Kind::vendor_linalg;
  T matrices;
  std::string routine;
  std::string options = {};
  Optional<T> other = {};
  auto fields() const { return std::tie(matrices, routine, options, other); }
};

/// A prim.fft of rows [batch, terms, parts]. The imaginary parts that the inverse of a real
/// transform requires to be 0 are 0.
template <class T>
struct VendorFft {
  static constexpr Kind kind = Kind::vendor_fft;
  T rows;
  SymInt length;
  bool is_inverse;
  bool is_real;
  auto fields() const { return std::tie(rows, length, is_inverse, is_real); }
};

/// Whether the kind is one of the four above whose operands are row-major.
constexpr bool is_vendor_call(Kind kind) {
  return kind >= Kind::vendor_attention && kind <= Kind::vendor_fft;
}

}  // namespace frit::ir::prim
