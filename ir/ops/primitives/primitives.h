#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

#include "ir/ops/call.h"

// The ops that decomposition leaves. They neither promote nor broadcast.
//
// Each is a struct of its operands and attributes, in which `T` is whatever stands for a tensor.
// `call_of(prim::Permute{x, {1, 0}})` makes a call, and `as<prim::Permute>(call).order` reads one.
// The scalar primitives, such as prim.add, have only operands, and are named by a `Primitive`.
namespace frit::ir::prim {

enum class Kind : std::uint8_t {
  none,  ///< Not a primitive.
  scalar,
  cast,
  bitcast,
  constant,
  iota,
  check,
  real,
  imag,
  complex,
  reshape,
  permute,
  broadcast,
  slice,
  concat,
  gather,
  reduce,
  scan,
  segment_reduce,
  scatter,
  update,
  contiguous,
  bind_size,
  matmul,
  grouped_matmul,
  convolution,
  filter_gradient,
  attention,
  attention_backward,
  sort,
  packed_matmul,
  packed_convolution,
  // These are in linalg.h.
  linalg,
  solve,
  fft,
  // These are in vendors.h.
  mixed_matmul,
  vendor_attention,
  vendor_convolution,
  vendor_linalg,
  vendor_fft,
  // These are in control_flow.h.
  cond,
  while_loop,
  for_loop,
  // These are in transforms.h.
  vjp,
  jvp,
  vmap,
  checkpoint,
  custom_derivative,
};

/// How a primitive's result comes about, which is most of what passes need to know of it.
enum class Role : std::uint8_t {
  none,
  /// An element is computed from the operands' elements at the same index.
  elementwise,
  /// An element is the operand's, at an index that depends on the element's own alone.
  view,
  /// An element is chosen from among the operands' elements.
  selection,
  /// It needs a loop nest and a buffer of its own.
  loop,
  /// The backend may have code of its own for it. See passes/graph/select_library_calls.h.
  library_call,
  /// It runs the graphs among its arguments.
  control_flow,
  /// It stands for a transform of its graph, until passes/transforms/expand.h applies that.
  transform,
};

/// An operand that may be left out. It takes no part in deducing `T`.
template <class T>
using Optional = std::optional<std::type_identity_t<T>>;

// Elementwise.

/// See Primitive::cast.
template <class T>
struct Cast {
  static constexpr Kind kind = Kind::cast;
  T input;
  DType dtype;
  auto fields() const { return std::tie(input, dtype); }
};

template <class T>
struct Bitcast {
  static constexpr Kind kind = Kind::bitcast;
  T input;
  DType dtype;
  auto fields() const { return std::tie(input, dtype); }
};

/// A tensor of rank 0. The value, which may be a symbolic integer, is converted as by a cast.
template <class T>
struct Constant {
  static constexpr Kind kind = Kind::constant;
  Argument value;
  DType dtype;
  auto fields() const { return std::tie(value, dtype); }
};

/// 0, 1, 2 and so on, as i64.
template <class T>
struct Iota {
  static constexpr Kind kind = Kind::iota;
  SymInt size;
  auto fields() const { return std::tie(size); }
};

/// The input where it is valid. Any other element is 0, and makes the call raise an error.
template <class T>
struct Check {
  static constexpr Kind kind = Kind::check;
  T input;
  T valid;
  /// It may hold "{value}" and "{limit}".
  std::string message;
  /// The error is of kind `index` if there is a limit, and otherwise of kind `arithmetic`.
  std::optional<SymInt> limit = {};
  auto fields() const { return std::tie(input, valid, message, limit); }
};

// These three last only until complex values are split.

template <class T>
struct Real {
  static constexpr Kind kind = Kind::real;
  T input;
  auto fields() const { return std::tie(input); }
};

template <class T>
struct Imag {
  static constexpr Kind kind = Kind::imag;
  T input;
  auto fields() const { return std::tie(input); }
};

template <class T>
struct Complex {
  static constexpr Kind kind = Kind::complex;
  T real;
  T imag;
  auto fields() const { return std::tie(real, imag); }
};

// Views and selections.

template <class T>
struct Reshape {
  static constexpr Kind kind = Kind::reshape;
  T input;
  Shape sizes;
  auto fields() const { return std::tie(input, sizes); }
};

template <class T>
struct Permute {
  static constexpr Kind kind = Kind::permute;
  T input;
  Axes order;
  auto fields() const { return std::tie(input, order); }
};

/// Axis k of the input becomes axis axes[k] of the result. The other axes are new.
template <class T>
struct Broadcast {
  static constexpr Kind kind = Kind::broadcast;
  T input;
  Shape sizes;
  Axes axes;
  auto fields() const { return std::tie(input, sizes, axes); }
};

/// Takes start + k * step for each k below length. All are in range. The step may be negative.
template <class T>
struct Slice {
  static constexpr Kind kind = Kind::slice;
  T input;
  std::int64_t axis;
  SymInt start;
  SymInt length;
  SymInt step = 1;
  auto fields() const { return std::tie(input, axis, start, length, step); }
};

template <class T>
struct Concat {
  static constexpr Kind kind = Kind::concat;
  std::vector<T> pieces;
  std::int64_t axis;
  auto fields() const { return std::tie(pieces, axis); }
};

/// result[i] = input[indices[0][i], indices[1][i], ...]. The indices are in range, unless the input
/// is empty, which gives zeros. Indices that are sums of iotas cost nothing at run time.
template <class T>
struct Gather {
  static constexpr Kind kind = Kind::gather;
  T input;
  std::vector<T> indices;
  auto fields() const { return std::tie(input, indices); }
};

// Loops.

/// Drops the axes, which ascend. The accumulator has the input's dtype, which is not a half.
template <class T>
struct Reduce {
  static constexpr Kind kind = Kind::reduce;
  T input;
  Reduction reduction;
  Axes axes;
  auto fields() const { return std::tie(input, reduction, axes); }
};

/// The running sum, prod, min or max along the axis, this element included.
template <class T>
struct Scan {
  static constexpr Kind kind = Kind::scan;
  T input;
  Reduction reduction;
  std::int64_t axis;
  auto fields() const { return std::tie(input, reduction, axis); }
};

/// The sum, prod, min or max of each run of the input from one offset to the next: [batch...,
/// length, rest...] and i64 offsets [batch..., count + 1] give [batch..., count, rest...]. The
/// offsets ascend within the length, or else a check has failed. It has a fallback.
template <class T>
struct SegmentReduce {
  static constexpr Kind kind = Kind::segment_reduce;
  T input;
  T offsets;
  Reduction reduction;
  auto fields() const { return std::tie(input, offsets, reduction); }
};

/// The reverse of a gather, on a copy of the base, in the logical order of the values.
template <class T>
struct Scatter {
  static constexpr Kind kind = Kind::scatter;
  T base;
  T values;
  std::vector<T> indices;
  /// A sum, prod, min or max combines each value with the element. Otherwise it replaces it.
  std::optional<Reduction> reduction = {};
  auto fields() const { return std::tie(base, values, indices, reduction); }
};

/// A write through a view: a copy of the base, laid out with `base_strides`, in which values[i]
/// replaces the element at offset + strides * i. Those elements are distinct.
template <class T>
struct Update {
  static constexpr Kind kind = Kind::update;
  T base;
  T values;
  Shape base_strides;
  Shape strides;
  SymInt offset;
  auto fields() const { return std::tie(base, values, base_strides, strides, offset); }
};

/// The input, stored in row-major order.
template <class T>
struct Contiguous {
  static constexpr Kind kind = Kind::contiguous;
  T input;
  auto fields() const { return std::tie(input); }
};

/// Gives a symbol the value of an i64 of rank 0 that is not negative, and returns a copy of that.
/// Only later nodes may use the symbol. See ir/sizes/bound_symbols.h.
template <class T>
struct BindSize {
  static constexpr Kind kind = Kind::bind_size;
  T count;
  std::int64_t symbol;
  auto fields() const { return std::tie(count, symbol); }
};

// Library calls that decomposition gives for every target. Each has a fallback.

/// [batch..., M, K] by [batch..., K, N], in one dtype that is not a half. Once library calls have
/// been selected, the right operand of an f32 matmul may be a half, both operands may be bf16, and
/// u8 by i8 gives i32.
template <class T>
struct Matmul {
  static constexpr Kind kind = Kind::matmul;
  T left;
  T right;
  auto fields() const { return std::tie(left, right); }
};

/// A matmul for each group of rows of a left matrix [M, K], by a right matrix of its own from
/// [groups, K, N]. Rows past the last group give zeros. With one right matrix [K, N], the groups
/// divide K instead, and the result is [groups, M, N]. The dtypes are those of a matmul of floats.
template <class T>
struct GroupedMatmul {
  static constexpr Kind kind = Kind::grouped_matmul;
  T left;
  T right;
  /// Where each group ends, as i64. They ascend, and lie between 0 and the divided size.
  T ends;
  auto fields() const { return std::tie(left, right, ends); }
};

/// Filters [groups, features, channels, taps...] slide over an input [batch, groups * channels,
/// sizes...], and give [batch, groups * features, result_sizes...]. The transposed convolution,
/// which is the gradient of that input, goes from features back to channels. The dtype is real.
template <class T>
struct Convolution {
  static constexpr Kind kind = Kind::convolution;
  T input;
  T filters;
  Shape result_sizes;
  Axes strides;
  Axes dilations;
  Axes padding_before;
  Axes padding_after;
  bool is_transposed = false;
  auto fields() const {
    return std::tie(input, filters, result_sizes, strides, dilations, padding_before, padding_after,
                    is_transposed);
  }
};

/// The gradient of a convolution's filters [groups, features, channels, taps...], from its images
/// [batch, groups * channels, sizes...] and the gradient of its feature maps.
template <class T>
struct FilterGradient {
  static constexpr Kind kind = Kind::filter_gradient;
  T images;
  T maps;
  Shape result_sizes;
  Axes strides;
  Axes dilations;
  Axes padding_before;
  Axes padding_after;
  auto fields() const {
    return std::tie(images, maps, result_sizes, strides, dilations, padding_before, padding_after);
  }
};

/// softmax(query @ key^T * scale + bias) @ value, for [batch..., heads, length, width]. If the keys
/// and values have fewer heads, consecutive query heads share one. Halves are computed in f32,
/// which is also the dtype of their bias and logsumexp, but bf16 queries allow weights of bf16.
/// Once library calls have been selected, f32 queries may have keys and values of a half.
template <class T>
struct Attention {
  static constexpr Kind kind = Kind::attention;
  T query;
  T key;
  T value;
  /// It has the scores' shape. A bias of bools adds -inf where it is false.
  Optional<T> bias = {};
  /// Whether -inf replaces the scores of the keys that come after the query.
  bool is_causal = false;
  /// By default, 1 / sqrt(width).
  std::optional<double> scale = {};
  /// It has the scores' shape. Where it is false, `fill` replaces the biased score.
  Optional<T> allowed = {};
  double fill = 0;
  /// Whether a row of scores that are all -inf has weights of 0, instead of NaN.
  bool zeroes_masked_rows = true;
  /// Whether there is a second result: the logsumexp of each row of scores, or 0 for a row of -inf.
  bool gives_logsumexp = false;

  // Only the selection of library calls sets these, for a backend that has attention.

  /// Whether there are instead two more results: each row's max(scores), and its sum of
  /// exp(scores - max).
  bool gives_statistics = false;
  /// Takes the place of the scale. It maps query @ key^T, element by element, to the scores before
  /// their bias. Its other inputs are `captured`.
  std::optional<Subgraph> score_function = {};
  std::vector<T> captured = {};
  auto fields() const {
    return std::tie(query, key, value, bias, is_causal, scale, allowed, fill, zeroes_masked_rows,
                    gives_logsumexp, gives_statistics, score_function, captured);
  }
};

/// The gradients of the query, the key and the value, given that of an attention's result.
template <class T>
struct AttentionBackward {
  static constexpr Kind kind = Kind::attention_backward;
  T query;
  T key;
  T value;
  Optional<T> bias;
  bool is_causal;
  std::optional<double> scale;
  T gradient;
  T result;
  T logsumexp;
  auto fields() const {
    return std::tie(query, key, value, bias, is_causal, scale, gradient, result, logsumexp);
  }
};

/// The positions of the `count` least keys along the last axis, in order. Equal keys keep their
/// order. The keys are i32 or i64.
template <class T>
struct Sort {
  static constexpr Kind kind = Kind::sort;
  T keys;
  SymInt count;
  auto fields() const { return std::tie(keys, count); }
};

// Library calls that only a backend's selection gives.

/// A matmul whose right matrix is in contiguous panels, [N / width, K, width], which have the
/// target's width. The last panel is filled up with zeros. Against a left operand of bf16 or u8,
/// the panels are i32 words, each with two bf16 or four i8 that follow each other along K.
template <class T>
struct PackedMatmul {
  static constexpr Kind kind = Kind::packed_matmul;
  T left;
  T panels;
  SymInt n;
  auto fields() const { return std::tie(left, panels, n); }
};

/// A convolution as an implicit GEMM, from [batch, sizes..., groups * channels] to [batch,
/// result_sizes..., groups * features]. Each group has panels whose K is [taps..., channels]. In
/// their place there may be plain filters [taps, channels, features] of one group, with any
/// strides. The call then packs those itself, and needs no padding terms.
template <class T>
struct PackedConvolution {
  static constexpr Kind kind = Kind::packed_convolution;
  T input;
  T panels;
  /// A tap that falls in the padding is skipped, and adds its weights times zero instead, which is
  /// 0 or NaN. These are [taps, groups, features], and contiguous.
  Optional<T> padding_terms;
  SymInt features;
  Shape result_sizes;
  Axes taps;
  Axes strides;
  Axes dilations;
  Axes padding;
  /// If set, the windows slide over the result, and the input has one element for each position.
  bool is_transposed;
  /// The same filters after Winograd's transform. See passes/cpu/library/winograd.h.
  Optional<T> winograd_panels = {};
  auto fields() const {
    return std::tie(input, panels, padding_terms, features, result_sizes, taps, strides, dilations,
                    padding, is_transposed, winograd_panels);
  }
};

}  // namespace frit::ir::prim

namespace frit::ir {

/// How many elements along K share a word of the panels, given the dtype of the left operand.
inline std::int64_t elements_in_word(DType left) {
  return size_of(left) < 4 ? static_cast<std::int64_t>(4 / size_of(left)) : 1;
}

/// The row of any kind but `none` and `scalar`.
Op op_of(prim::Kind kind);
Op op_of(Primitive scalar);

/// `none` for a user's op, and for the empty call of a placeholder or an output node.
template <class T>
prim::Kind kind_of(const Call<T>& call) {
  return call.op != nullptr ? call.op->traits.kind : prim::Kind::none;
}

template <class T>
prim::Role role_of(const Call<T>& call) {
  return call.op != nullptr ? call.op->traits.role : prim::Role::none;
}

template <template <class> class Prim, class T>
Call<T> call_of(const Prim<T>& primitive) {
  Call<T> call{op_of(Prim<T>::kind)};
  std::apply([&call](const auto&... field) { (call.push(field), ...); }, primitive.fields());
  return call;
}

/// The primitive is neither a cast nor a bitcast.
template <class T>
Call<T> call_of(Primitive scalar, const std::vector<T>& operands) {
  Call<T> call{op_of(scalar)};
  for (const T& operand : operands) {
    call.push(operand);
  }
  return call;
}

/// Reads a call that is known to be of this primitive.
template <template <class> class Prim, class T>
Prim<T> as(const Call<T>& call) {
  ensure(kind_of(call) == Prim<T>::kind, "a call is read as the primitive that it is");
  using Fields = decltype(std::declval<Prim<T>>().fields());
  return [&]<std::size_t... index>(std::index_sequence<index...>) {
    return Prim<T>{
        call.template get<std::remove_cvref_t<std::tuple_element_t<index, Fields>>>(index)...};
  }(std::make_index_sequence<std::tuple_size_v<Fields>>());
}

/// Reads a call if it is of this primitive.
template <template <class> class Prim, class T>
std::optional<Prim<T>> match(const Call<T>& call) {
  return kind_of(call) == Prim<T>::kind ? std::optional(as<Prim>(call)) : std::nullopt;
}

}  // namespace frit::ir
