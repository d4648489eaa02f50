// The ops that decomposition leaves and lowering accepts. They neither promote nor broadcast.

#include "ir/base/dtypes.h"
#include "ir/ops/call.h"
#include "ir/ops/rows.h"

namespace frit::ir {
namespace {

using Types = std::vector<TensorType>;

void ensure_same_sizes(const Shape& left, const Shape& right) {
  ensure(left.size() == right.size(), "the operands of a primitive have one rank");
  for (std::size_t axis = 0; axis < left.size(); ++axis) {
    ensure(guard_equal(left[axis], right[axis]), "the operands of a primitive have one shape");
  }
}

TensorType like(const TensorType& input) {
  return TensorType::contiguous(input.dtype, input.sizes);
}

Results scalar(const Call<TensorType>& call) {
  const Primitive primitive = call.op->traits.primitive.value_or(Primitive::cast);
  const TensorType& last = call.operands.back();
  for (const TensorType& operand : call.operands) {
    ensure_same_sizes(operand.sizes, last.sizes);
    const bool is_condition = primitive == Primitive::select && &operand == call.operands.data();
    ensure(operand.dtype == (is_condition ? DType::boolean : last.dtype),
           "the operands of a primitive have one dtype");
  }
  return TensorType::contiguous(is_comparison(primitive) ? DType::boolean : last.dtype, last.sizes);
}

TensorType convert(const TensorType& input, DType dtype) {
  return TensorType::contiguous(dtype, input.sizes);
}

TensorType constant(const Argument& /*value*/, DType dtype) {
  return TensorType::contiguous(dtype, {});
}

TensorType iota(const SymInt& size) {
  return TensorType::contiguous(DType::i64, {size});
}

TensorType reshape(const TensorType& input, const Shape& sizes) {
  ensure(guard_equal(input.numel(), product(sizes)), "a reshape keeps the number of elements");
  return TensorType::contiguous(input.dtype, sizes);
}

TensorType permute(const TensorType& input, const Axes& order) {
  ensure(order.size() == input.sizes.size(), "a permutation names every axis");
  Shape sizes;
  for (const std::int64_t axis : order) {
    sizes.push_back(input.sizes.at(axis));
  }
  return TensorType::contiguous(input.dtype, sizes);
}

TensorType broadcast(const TensorType& input, const Shape& sizes, const Axes& axes) {
  Shape kept;
  for (const std::int64_t axis : axes) {
    kept.push_back(sizes.at(axis));
  }
  ensure_same_sizes(input.sizes, kept);
  return TensorType::contiguous(input.dtype, sizes);
}

TensorType slice(TensorType input, std::int64_t axis, const SymInt& /*start*/,
                 const SymInt& length) {
  input.sizes.at(axis) = length;
  return like(input);
}

TensorType concat(const Types& pieces, std::int64_t axis) {
  TensorType joined = pieces.at(0);
  SymInt length = 0;
  for (const TensorType& piece : pieces) {
    joined.sizes.at(axis) = piece.sizes.at(axis);
    ensure_same_sizes(joined.sizes, piece.sizes);
    ensure(piece.dtype == joined.dtype, "the pieces of a concat have one dtype");
    length = length + piece.sizes[axis];
  }
  joined.sizes[axis] = length;
  return like(joined);
}

void ensure_indices(const TensorType& indexed, const Types& indices, const Shape& sizes) {
  ensure(indices.size() == indexed.sizes.size(), "there is an index for every axis");
  for (const TensorType& index : indices) {
    ensure(index.dtype == DType::i64, "indices are i64");
    ensure_same_sizes(index.sizes, sizes);
  }
}

TensorType gather(const TensorType& input, const Types& indices) {
  ensure_indices(input, indices, indices.at(0).sizes);
  return TensorType::contiguous(input.dtype, indices[0].sizes);
}

TensorType scatter(const TensorType& base, const TensorType& values, const Types& indices) {
  ensure_indices(base, indices, values.sizes);
  ensure(base.dtype == values.dtype, "scattered values have the base's dtype");
  return like(base);
}

TensorType update(const TensorType& base, const TensorType& values, const Shape& base_strides,
                  const Shape& strides) {
  ensure(base.dtype == values.dtype, "written values have the base's dtype");
  ensure(base_strides.size() == base.sizes.size() && strides.size() == values.sizes.size(),
         "there is a stride for every axis");
  return like(base);
}

TensorType check(const TensorType& input, const TensorType& valid) {
  ensure_same_sizes(input.sizes, valid.sizes);
  ensure(is_integer(input.dtype) && valid.dtype == DType::boolean, "integers are checked by bools");
  return like(input);
}

TensorType reduce(TensorType input, const std::string& name, const Axes& axes) {
  const bool positions = finds_position(parse_reduction(name));
  ensure(!positions || axes.size() == 1, "an arg-reduction has one axis");
  Shape sizes;
  std::size_t seen = 0;
  for (std::int64_t axis = 0; axis < input.rank(); ++axis) {
    if (seen < axes.size() && axes[seen] == axis) {
      ++seen;
    } else {
      sizes.push_back(input.sizes[axis]);
    }
  }
  ensure(seen == axes.size(), "reduced axes are in range and ascend");
  return TensorType::contiguous(positions ? DType::i64 : input.dtype, sizes);
}

TensorType matmul(const TensorType& left, const TensorType& right) {
  ensure(left.rank() >= 2 && left.dtype == widened(right.dtype),
         "a product has matrices of one dtype, or a half on the right");
  Shape expected = left.sizes;
  expected.end()[-2] = left.sizes.back();
  expected.back() = right.sizes.at(left.rank() - 1);
  ensure_same_sizes(expected, right.sizes);
  expected.end()[-2] = left.sizes.end()[-2];
  return TensorType::contiguous(left.dtype, expected);
}

TensorType packed_matmul(const TensorType& left, const TensorType& panels, const SymInt& columns) {
  ensure(left.rank() == 2 && panels.rank() == 3 && guard_equal(left.sizes[1], panels.sizes[1]),
         "panels are as deep as the left matrix");
  return TensorType::contiguous(left.dtype, {left.sizes[0], columns});
}

TensorType convolution(const TensorType& images, const TensorType& panels,
                       const std::optional<TensorType>& /*padding_terms*/, const SymInt& features,
                       Shape places) {
  ensure(images.rank() == std::ssize(places) + 2 && panels.rank() == 4,
         "images have samples, spatial axes and channels, and each group has panels");
  places.insert(places.begin(), images.sizes[0]);
  places.push_back(panels.sizes[0] * features);
  return TensorType::contiguous(images.dtype, places);
}

TensorType sort(TensorType keys, const SymInt& count) {
  ensure(keys.rank() > 0 && (keys.dtype == DType::i32 || keys.dtype == DType::i64),
         "keys are rows of i32 or i64");
  keys.sizes.back() = count;
  return TensorType::contiguous(DType::i64, keys.sizes);
}

TensorType attention(const TensorType& query, const TensorType& key, const TensorType& value) {
  ensure(query.rank() >= 3 && key.rank() == query.rank() && value.rank() == query.rank(),
         "attention has heads of matrices");
  ensure(key.dtype == query.dtype && value.dtype == query.dtype, "attention is in one dtype");
  Shape sizes = query.sizes;
  sizes.back() = value.sizes.back();
  return TensorType::contiguous(query.dtype, sizes);
}

TensorType further_result(const TensorType& first, const Shape& sizes) {
  return TensorType::contiguous(first.dtype, sizes);
}

OpRow scalar_row(const PrimitiveInfo& info) {
  const OpTraits traits{.primitive = info.primitive};
  if (info.primitive == Primitive::cast || info.primitive == Primitive::bitcast) {
    return {fmt::format("prim.{}(Tensor a, dtype dtype) -> Tensor", info.name), rule<convert>,
            traits};
  }
  std::string operands = "Tensor a";
  for (int index = 1; index < info.arity; ++index) {
    operands += fmt::format(", Tensor {:c}", 'a' + index);
  }
  return {fmt::format("prim.{}({}) -> Tensor", info.name, operands), scalar, traits};
}

}  // namespace

std::vector<OpRow> primitive_rows() {
  std::vector<OpRow> rows = {
      // Rank 0. The value, which may be a symbolic integer, is converted as by prim.cast.
      {"prim.constant(literal value, dtype dtype) -> Tensor", rule<constant>},
      {"prim.iota(int size) -> Tensor", rule<iota>},
      {"prim.reshape(Tensor input, int[] sizes) -> Tensor", rule<reshape>},
      {"prim.permute(Tensor input, int[] order) -> Tensor", rule<permute>},
      // Axis k of the input becomes axis axes[k] of the result; the others are new.
      {"prim.broadcast(Tensor input, int[] sizes, int[] axes) -> Tensor", rule<broadcast>},
      // Takes start + k * step for k below length, all in range. The step may be negative.
      {"prim.slice(Tensor input, int axis, int start, int length, int step=1) -> Tensor",
       rule<slice>},
      {"prim.concat(Tensor[] pieces, int axis) -> Tensor", rule<concat>},
      // result[i] = input[indices[0][i], indices[1][i], ...]. Indices are in range, but for an
      // empty input, which gives zeros. Those that are sums of iotas cost nothing at run time.
      {"prim.gather(Tensor input, Tensor[] indices) -> Tensor", rule<gather>},
      // The reverse of gather, on a copy of the base, in the logical order of the values. Each one
      // replaces the element or, with a reduction (sum, prod, min or max), is combined with it.
      {"prim.scatter(Tensor base, Tensor values, Tensor[] indices, str? reduction=None) -> Tensor",
       rule<scatter>},
      // A write through a view: a copy of the base, laid out with base_strides, in which the
      // distinct elements at offset + strides * i are replaced by values[i].
      {"prim.update(Tensor base, Tensor values, int[] base_strides, int[] strides, int offset)"
       " -> Tensor",
       rule<update>},
      // The input where valid, else 0, and then the call raises. The message may hold "{value}" and
      // "{limit}". The error is of kind `index` if there is a limit, else of kind `arithmetic`.
      {"prim.check(Tensor input, Tensor valid, str message, int? limit=None) -> Tensor",
       rule<check>,
       {.may_raise = true}},
      // Drops the axes. The accumulator has the input's dtype, which is not a half.
      {"prim.reduce(Tensor input, str reduction, int[] axes) -> Tensor", rule<reduce>},
      // The running sum, prod, min or max along the axis, this element included.
      {"prim.scan(Tensor input, str reduction, int axis) -> Tensor", rule<like>},
      // The input, which is stored in row-major order.
      {"prim.contiguous(Tensor input) -> Tensor", rule<like>},
      // [batch..., m, k] by [batch..., k, n], in f32 or f64, or complex. On a CPU, the right matrix
      // of a product in f32 may be a half.
      {"prim.matmul(Tensor left, Tensor right) -> Tensor", rule<matmul>},
      // The same for one right matrix in contiguous panels, [n / width, k, width], which have the
      // target's width. The last is filled up with zeros.
      {"prim.packed_matmul(Tensor left, Tensor panels, int columns) -> Tensor",
       rule<packed_matmul>},
      // [samples, sizes..., groups * channels] to [samples, places..., groups * features]. Each
      // group
      // has panels of depth [taps..., channels]. Taps that fall outside an image are left out, and
      // add their padding terms instead: [taps, groups, features], contiguous, and each 0 or NaN.
      // Transposed, it is the places that the windows see, as they move over the result.
      {"prim.convolution(Tensor images, Tensor panels, Tensor? padding_terms, int features, "
       "int[] places, int[] taps, int[] strides, int[] dilations, int[] padding, "
       "bool is_transposed) -> Tensor",
       rule<convolution>},
      // Where the `count` least keys lie along the last axis, in order, with ties by position.
      {"prim.sort(Tensor keys, int count) -> Tensor", rule<sort>},
      // softmax(query * transposed(key) * scale + bias) * value, for [batch..., heads, length,
      // width] in f32 or f64. Consecutive query heads share a head of keys and values, if those
      // have fewer. The masks have the scores' shape. A bias of bools adds -inf where it is false.
      // Then `fill` replaces the scores that are not allowed, and -inf those of keys past the query
      // if causal. The scale is by default 1 / sqrt(width). A row of -inf has weights of 0 or NaN.
      // Further result 1 is the log of each row's sum of exp(score), or 0 for a row of -inf.
      {"prim.attention(Tensor query, Tensor key, Tensor value, Tensor? bias, bool is_causal, "
       "float? scale, Tensor? allowed=None, float fill=0, bool zeroes_masked_rows=True) -> Tensor",
       rule<attention>},
      // The gradient of the query. Further results 1 and 2 are those of the key and the value.
      {"prim.attention_backward(Tensor query, Tensor key, Tensor value, Tensor? bias, "
       "bool is_causal, float? scale, Tensor gradient, Tensor result, Tensor log_totals) -> Tensor",
       rule<like>},
      // Another result of the call that gave `first`.
      {"prim.further_result(Tensor first, int[] sizes, int number) -> Tensor",
       rule<further_result>},
  };
  for (const PrimitiveInfo& info : all_primitives()) {
    rows.push_back(scalar_row(info));
  }
  return rows;
}

}  // namespace frit::ir
