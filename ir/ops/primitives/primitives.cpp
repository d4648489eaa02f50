// The rows of the primitives. Their parameters are the fields in primitives.h, in the same order.

#include "ir/ops/primitives/primitives.h"

#include "ir/base/dtypes.h"
#include "ir/ops/promotion.h"
#include "ir/ops/rows.h"

namespace frit::ir {
namespace {

using prim::Kind;
using prim::Role;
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

TensorType part(const TensorType& input) {
  ensure(is_complex(input.dtype), "only a complex value has parts");
  return TensorType::contiguous(real_dtype(input.dtype), input.sizes);
}

TensorType from_parts(const TensorType& real) {
  return TensorType::contiguous(promote(real.dtype, DType::c64), real.sizes);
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

TensorType reduce(TensorType input, Reduction reduction, const Axes& axes) {
  const bool positions = finds_position(reduction);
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

TensorType segment_reduce(TensorType input, const TensorType& offsets) {
  ensure(offsets.dtype == DType::i64 && offsets.rank() >= 1 && offsets.rank() <= input.rank(),
         "offsets are rows of i64");
  input.sizes[offsets.rank() - 1] = offsets.sizes.back() - 1;
  return like(input);
}

/// Bytes and i16 are summed in i32, and bf16 in f32, where they meet dot-product instructions.
DType sum_dtype(DType left, DType right) {
  const bool is_dotted = (left == DType::u8 || left == DType::i16) && right != left;
  return is_dotted ? DType::i32 : widened(left);
}

TensorType matmul(const TensorType& left, const TensorType& right) {
  const bool is_bytes = left.dtype == DType::u8 && right.dtype == DType::i8;
  ensure(left.rank() >= 2 && (is_bytes || widened(left.dtype) == widened(right.dtype)),
         "a matmul has matrices of one dtype, or narrow ones that the library takes");
  Shape expected = left.sizes;
  expected.end()[-2] = left.sizes.back();
  expected.back() = right.sizes.at(left.rank() - 1);
  ensure_same_sizes(expected, right.sizes);
  expected.end()[-2] = left.sizes.end()[-2];
  return TensorType::contiguous(sum_dtype(left.dtype, right.dtype), expected);
}

TensorType grouped_matmul(const TensorType& left, TensorType right, const TensorType& ends) {
  ensure(left.rank() == 2 && ends.rank() == 1 && ends.dtype == DType::i64,
         "a grouped matmul has one left matrix, and an i64 for each group");
  if (right.rank() == 2) {
    const TensorType each = matmul(left, right);
    return TensorType::contiguous(each.dtype, joined(ends.sizes, each.sizes));
  }
  ensure(guard_equal(right.sizes.at(0), ends.sizes[0]), "each group has a right matrix");
  right.sizes.erase(right.sizes.begin());
  return matmul(left, right);
}

TensorType packed_matmul(const TensorType& left, const TensorType& panels, const SymInt& n) {
  ensure(left.rank() == 2 && panels.rank() == 3 &&
             guard_equal(ceil_div(left.sizes[1], elements_in_word(left.dtype)), panels.sizes[1]),
         "the left matrix and the panels have one K");
  return TensorType::contiguous(sum_dtype(left.dtype, panels.dtype), {left.sizes[0], n});
}

Results convolution(const Call<TensorType>& call) {
  const auto given = as<prim::Convolution>(call);
  const Shape& filters = given.filters.sizes;
  ensure(given.input.sizes.size() == given.result_sizes.size() + 2 &&
             filters.size() == given.result_sizes.size() + 3,
         "the input and the filters have the result's spatial axes");
  ensure(given.input.dtype == given.filters.dtype, "a convolution is in one dtype");
  Shape sizes{given.input.sizes[0], filters[0] * filters[given.is_transposed ? 2 : 1]};
  sizes.insert(sizes.end(), given.result_sizes.begin(), given.result_sizes.end());
  return TensorType::contiguous(given.input.dtype, sizes);
}

TensorType filter_gradient(const TensorType& images, const TensorType& maps, const Shape& sizes) {
  ensure(images.dtype == maps.dtype && std::ssize(sizes) == images.rank() + 1,
         "the filters have the dtype and the spatial axes of the images and the feature maps");
  return TensorType::contiguous(images.dtype, sizes);
}

TensorType packed_convolution(const TensorType& input, const TensorType& panels,
                              const std::optional<TensorType>& /*padding_terms*/,
                              const SymInt& features, Shape sizes) {
  const bool is_packed = panels.rank() == 4;
  ensure(input.rank() == std::ssize(sizes) + 2 && (is_packed || panels.rank() == 3),
         "the input has samples, spatial axes and channels, and there are panels or filters");
  sizes.insert(sizes.begin(), input.sizes[0]);
  sizes.push_back(is_packed ? panels.sizes[0] * features : features);
  return TensorType::contiguous(sum_dtype(input.dtype, panels.dtype), sizes);
}

TensorType sort(TensorType keys, const SymInt& count) {
  ensure(keys.rank() > 0 && (keys.dtype == DType::i32 || keys.dtype == DType::i64),
         "keys are rows of i32 or i64");
  keys.sizes.back() = count;
  return TensorType::contiguous(DType::i64, keys.sizes);
}

Results attention(const Call<TensorType>& call) {
  const auto given = as<prim::Attention>(call);
  const TensorType& query = given.query;
  ensure(
      query.rank() >= 3 && given.key.rank() == query.rank() && given.value.rank() == query.rank(),
      "attention has heads of matrices");
  const DType of_keys = given.key.dtype;
  ensure(
      given.value.dtype == of_keys && (of_keys == query.dtype || widened(of_keys) == query.dtype),
      "attention is in one dtype, but for narrow keys and values");
  Shape sizes = query.sizes;
  sizes.back() = given.value.sizes.back();
  Types results{TensorType::contiguous(query.dtype, sizes)};
  sizes.pop_back();
  const std::size_t for_rows = given.gives_statistics ? 2 : given.gives_logsumexp ? 1 : 0;
  results.insert(results.end(), for_rows, TensorType::contiguous(widened(query.dtype), sizes));
  return results;
}

Types attention_backward(const TensorType& query, const TensorType& key, const TensorType& value) {
  return {like(query), like(key), like(value)};
}

OpRow scalar_row(const PrimitiveInfo& info) {
  OpTraits traits{.primitive = info.primitive,
                  .kind = Kind::scalar,
                  .role = Role::elementwise,
                  .is_linear = info.primitive == Primitive::select};
  if (info.primitive == Primitive::cast || info.primitive == Primitive::bitcast) {
    traits.kind = info.primitive == Primitive::cast ? Kind::cast : Kind::bitcast;
    return {fmt::format("prim.{}(Tensor a, dtype dtype) -> Tensor", info.name), rule<convert>,
            traits};
  }
  std::string operands = "Tensor a";
  for (int index = 1; index < info.arity; ++index) {
    operands += fmt::format(", Tensor {:c}", 'a' + index);
  }
  return {fmt::format("prim.{}({}) -> Tensor", info.name, operands), scalar, traits};
}

/// The primitives' rows, indexed by the enumerator that `key_of` gives for their traits.
std::vector<Op> index_rows(const auto& key_of) {
  std::vector<Op> rows;
  for (const OpInfo& op : all_ops()) {
    if (const auto key = key_of(op.traits); key && op.is_primitive()) {
      const auto index = static_cast<std::size_t>(*key);
      rows.resize(std::max(rows.size(), index + 1));
      rows[index] = &op;
    }
  }
  return rows;
}

}  // namespace

std::vector<OpRow> primitive_rows() {
  std::vector<OpRow> rows = {
      {"prim.constant(literal value, dtype dtype) -> Tensor",
       rule<constant>,
       {.kind = Kind::constant, .role = Role::elementwise}},
      {"prim.iota(int size) -> Tensor",
       rule<iota>,
       {.kind = Kind::iota, .role = Role::elementwise}},
      {"prim.check(Tensor input, Tensor valid, str message, int? limit=None) -> Tensor",
       rule<check>,
       {.may_raise = true, .kind = Kind::check, .role = Role::elementwise}},
      {"prim.real(Tensor input) -> Tensor",
       rule<part>,
       {.kind = Kind::real, .role = Role::elementwise}},
      {"prim.imag(Tensor input) -> Tensor",
       rule<part>,
       {.kind = Kind::imag, .role = Role::elementwise}},
      {"prim.complex(Tensor real, Tensor imag) -> Tensor",
       rule<from_parts>,
       {.kind = Kind::complex, .role = Role::elementwise}},

      {"prim.reshape(Tensor input, int[] sizes) -> Tensor",
       rule<reshape>,
       {.kind = Kind::reshape, .role = Role::view, .is_linear = true}},
      {"prim.permute(Tensor input, int[] order) -> Tensor",
       rule<permute>,
       {.kind = Kind::permute, .role = Role::view, .is_linear = true}},
      {"prim.broadcast(Tensor input, int[] sizes, int[] axes) -> Tensor",
       rule<broadcast>,
       {.kind = Kind::broadcast, .role = Role::view, .is_linear = true}},
      {"prim.slice(Tensor input, int axis, int start, int length, int step=1) -> Tensor",
       rule<slice>,
       {.kind = Kind::slice, .role = Role::view, .is_linear = true}},
      {"prim.concat(Tensor[] pieces, int axis) -> Tensor",
       rule<concat>,
       {.kind = Kind::concat, .role = Role::selection, .is_linear = true}},
      {"prim.gather(Tensor input, Tensor[] indices) -> Tensor",
       rule<gather>,
       {.kind = Kind::gather, .role = Role::selection, .is_linear = true}},

      {"prim.reduce(Tensor input, str reduction, int[] axes) -> Tensor",
       rule<reduce>,
       {.kind = Kind::reduce, .role = Role::loop, .is_linear = true}},
      {"prim.scan(Tensor input, str reduction, int axis) -> Tensor",
       rule<like>,
       {.kind = Kind::scan, .role = Role::loop, .is_linear = true}},
      {"prim.segment_reduce(Tensor input, Tensor offsets, str reduction) -> Tensor",
       rule<segment_reduce>,
       {.kind = Kind::segment_reduce, .role = Role::loop}},
      {"prim.scatter(Tensor base, Tensor values, Tensor[] indices, str? reduction=None) -> Tensor",
       rule<scatter>,
       {.kind = Kind::scatter, .role = Role::loop, .is_linear = true}},
      {"prim.update(Tensor base, Tensor values, int[] base_strides, int[] strides, int offset)"
       " -> Tensor",
       rule<update>,
       {.kind = Kind::update, .role = Role::loop, .is_linear = true}},
      {"prim.contiguous(Tensor input) -> Tensor",
       rule<like>,
       {.kind = Kind::contiguous, .role = Role::loop, .is_linear = true, .is_row_major = true}},
      {"prim.bind_size(Tensor count, int symbol) -> Tensor",
       rule<like>,
       {.may_raise = true, .kind = Kind::bind_size, .role = Role::loop}},

      {"prim.matmul(Tensor left, Tensor right) -> Tensor",
       rule<matmul>,
       {.kind = Kind::matmul, .role = Role::library_call, .is_row_major = true}},
      {"prim.grouped_matmul(Tensor left, Tensor right, Tensor ends) -> Tensor",
       rule<grouped_matmul>,
       {.kind = Kind::grouped_matmul, .role = Role::library_call, .is_row_major = true}},
      {"prim.convolution(Tensor input, Tensor filters, int[] result_sizes, int[] strides, "
       "int[] dilations, int[] padding_before, int[] padding_after, bool is_transposed=False)"
       " -> Tensor",
       convolution,
       {.kind = Kind::convolution, .role = Role::library_call, .is_row_major = true}},
      {"prim.filter_gradient(Tensor images, Tensor maps, int[] result_sizes, int[] strides, "
       "int[] dilations, int[] padding_before, int[] padding_after) -> Tensor",
       rule<filter_gradient>,
       {.kind = Kind::filter_gradient, .role = Role::library_call, .is_row_major = true}},
      {"prim.attention(Tensor query, Tensor key, Tensor value, Tensor? bias=None, "
       "bool is_causal=False, float? scale=None, Tensor? allowed=None, float fill=0, "
       "bool zeroes_masked_rows=True, bool gives_logsumexp=False, bool gives_statistics=False, "
       "Graph? score_function=None, *, Tensor[] captured) -> Tensor[]",
       attention,
       {.kind = Kind::attention, .role = Role::library_call}},
      {"prim.attention_backward(Tensor query, Tensor key, Tensor value, Tensor? bias, "
       "bool is_causal, float? scale, Tensor gradient, Tensor result, Tensor logsumexp)"
       " -> (Tensor query, Tensor key, Tensor value)",
       rule<attention_backward>,
       {.kind = Kind::attention_backward, .role = Role::library_call}},
      {"prim.sort(Tensor keys, int count) -> Tensor",
       rule<sort>,
       {.kind = Kind::sort, .role = Role::library_call, .is_row_major = true}},
      {"prim.packed_matmul(Tensor left, Tensor panels, int n) -> Tensor",
       rule<packed_matmul>,
       {.kind = Kind::packed_matmul, .role = Role::library_call, .is_row_major = true}},
      {"prim.packed_convolution(Tensor input, Tensor panels, Tensor? padding_terms, int features, "
       "int[] result_sizes, int[] taps, int[] strides, int[] dilations, int[] padding, "
       "bool is_transposed, Tensor? winograd_panels=None) -> Tensor",
       rule<packed_convolution>,
       {.kind = Kind::packed_convolution, .role = Role::library_call, .is_row_major = true}},
  };
  for (const PrimitiveInfo& info : all_primitives()) {
    rows.push_back(scalar_row(info));
  }
  return rows;
}

// These tables are never destroyed, because another thread may be compiling when the process exits.

Op op_of(Kind kind) {
  static const auto& rows =
      *new auto(index_rows([](const OpTraits& traits) { return std::optional(traits.kind); }));
  return rows.at(static_cast<std::size_t>(kind));
}

Op op_of(Primitive scalar) {
  static const auto& rows =
      *new auto(index_rows([](const OpTraits& traits) { return traits.primitive; }));
  return rows.at(static_cast<std::size_t>(scalar));
}

}  // namespace frit::ir
