#include "ir/ops/primitives/vendors.h"

#include "ir/base/dtypes.h"
#include "ir/ops/rows.h"

namespace frit::ir {
namespace {

using prim::Kind;
using Types = std::vector<TensorType>;

TensorType like(const TensorType& input) {
  return TensorType::contiguous(input.dtype, input.sizes);
}

TensorType mixed_matmul(const TensorType& left, const TensorType& right, DType dtype) {
  const bool is_bytes = left.dtype == DType::i8 && dtype == DType::i32;
  const bool is_halves = is_half(left.dtype) && (dtype == left.dtype || dtype == DType::f32);
  ensure(left.dtype == right.dtype && (is_bytes || is_halves),
         "a mixed matmul is of halves or of bytes");
  Shape sizes = left.sizes;
  sizes.back() = right.sizes.at(left.rank() - 1);
  return TensorType::contiguous(dtype, sizes);
}

Results attention(const Call<TensorType>& call) {
  const auto given = as<prim::VendorAttention>(call);
  ensure(given.query.rank() == 4 && is_half(given.query.dtype),
         "a vendor's attention has a batch of heads of halves");
  if (given.gradient) {
    return Types{like(given.query), like(given.key), like(given.value)};
  }
  const Shape& query = given.query.sizes;
  return Types{TensorType::contiguous(given.query.dtype,
                                      {query[0], query[1], query[2], given.value.sizes.back()}),
               TensorType::contiguous(DType::f32, {query[0], query[2], query[1]})};
}

Results convolution(const Call<TensorType>& call) {
  const auto given = as<prim::VendorConvolution>(call);
  ensure(call.operands.size() == 2 && call.operands[0].dtype == call.operands[1].dtype,
         "a vendor's convolution has two operands of one dtype");
  return TensorType::contiguous(given.dtype, given.result_sizes);
}

Types linalg(const TensorType& matrices, const std::string& routine, const std::string& options) {
  ensure(matrices.rank() == 4, "LAPACK's matrices have a batch, columns, rows and parts");
  const auto each = [&](DType dtype, const Shape& sizes) {
    return TensorType::contiguous(dtype, joined({matrices.sizes[0]}, sizes));
  };
  const DType dtype = matrices.dtype;
  const SymInt& n = matrices.sizes[1];
  const SymInt& m = matrices.sizes[2];
  const SymInt& parts = matrices.sizes[3];
  Types results{like(matrices)};
  if (routine == "trsm") {
    return results;
  }
  if (routine == "getrf") {
    results.push_back(each(DType::i32, {min(m, n)}));
  } else if (routine == "geqrf") {
    results.push_back(each(dtype, {min(m, n), parts}));
  } else if (routine == "syevd") {
    results.push_back(each(dtype, {n}));
  } else if (routine == "gesvd") {
    const SymInt kept = options == "N" ? 0 : n;
    results.insert(results.end(), {each(dtype, {options == "A" ? m : kept, m, parts}),
                                   each(dtype, {n}), each(dtype, {kept, n, parts})});
  }
  results.push_back(each(DType::i32, {}));
  return results;
}

TensorType fft(const TensorType& rows, const SymInt& length, bool is_inverse, bool is_real) {
  const SymInt terms = is_real && !is_inverse ? floor_div(length, 2) + 1 : length;
  return TensorType::contiguous(rows.dtype, {rows.sizes[0], terms, is_real && is_inverse ? 1 : 2});
}

OpTraits traits_of(Kind kind) {
  return {.kind = kind, .role = prim::Role::library_call, .is_row_major = true};
}

}  // namespace

std::vector<OpRow> vendor_primitive_rows() {
  return {
      {"prim.mixed_matmul(Tensor left, Tensor right, dtype dtype) -> Tensor", rule<mixed_matmul>,
       traits_of(Kind::mixed_matmul)},
      {"prim.vendor_attention(Tensor query, Tensor key, Tensor value, bool is_causal, float scale, "
       "Tensor? gradient=None, Tensor? result=None, Tensor? logsumexp=None) -> Tensor[]",
       attention, traits_of(Kind::vendor_attention)},
      {"prim.vendor_convolution(Tensor? images, Tensor? filters, Tensor? maps, int[] result_sizes, "
       "dtype dtype, int groups, int[] strides, int[] dilations, int[] padding_before, "
       "int[] padding_after, bool is_channels_last, bool is_deterministic) -> Tensor",
       convolution, traits_of(Kind::vendor_convolution)},
      {"prim.vendor_linalg(Tensor matrices, str routine, str options, Tensor? other=None)"
       " -> Tensor[]",
       rule<linalg>, traits_of(Kind::vendor_linalg)},
      {"prim.vendor_fft(Tensor rows, int length, bool is_inverse, bool is_real) -> Tensor",
       rule<fft>, traits_of(Kind::vendor_fft)},
  };
}

}  // namespace frit::ir
