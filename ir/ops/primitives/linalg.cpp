#include "ir/ops/primitives/linalg.h"

#include "ir/base/dtypes.h"
#include "ir/ops/rows.h"

namespace frit::ir {
namespace {

using prim::Kind;
using prim::Method;
using prim::Role;
using Types = std::vector<TensorType>;

bool same_sizes(std::span<const SymInt> left, std::span<const SymInt> right) {
  return std::ranges::equal(left, right, guard_equal);
}

TensorType whole(const Types& parts, std::int64_t least_rank) {
  ensure(parts.size() == 1 || parts.size() == 2, "a tensor has one part or two");
  const TensorType& real = parts.front();
  ensure(real.dtype == parts.back().dtype && same_sizes(real.sizes, parts.back().sizes) &&
             real.rank() >= least_rank,
         "the parts of a tensor have one type, with enough axes");
  const DType dtype = parts.size() == 2 ? promote(real.dtype, DType::c64) : real.dtype;
  return TensorType::contiguous(dtype, real.sizes);
}

Types parts_of(const Types& tensors) {
  Types parts;
  for (const TensorType& tensor : tensors) {
    parts.insert(parts.end(), is_complex(tensor.dtype) ? 2 : 1,
                 TensorType::contiguous(real_dtype(tensor.dtype), tensor.sizes));
  }
  return parts;
}

void ensure_floats(const Types& parts) {
  ensure(parts.front().dtype == DType::f32 || parts.front().dtype == DType::f64,
         "the library takes f32 and f64");
}

Types linalg(const Types& parts, const std::string& name) {
  const TensorType matrices = whole(parts, 2);
  const Method method = prim::method_named(name);
  if (method == Method::permutation) {
    ensure(matrices.dtype == DType::i32 && matrices.sizes.end()[-2] == 1, "pivots are i32 rows");
  } else {
    ensure_floats(parts);
  }
  return parts_of(prim::results_of(method, matrices));
}

Results solve(const Call<TensorType>& call) {
  const auto given = as<prim::Solve>(call);
  const TensorType matrix = whole(given.matrix, 2);
  const TensorType right = whole(given.right, 2);
  ensure_floats(given.matrix);
  Shape expected = right.sizes;
  expected.back() = expected.end()[-2];
  ensure(matrix.dtype == right.dtype && same_sizes(matrix.sizes, expected),
         "a system has a square matrix, and a right side of the same dtype, batch and height");
  ensure(given.is_triangular ? !given.is_transposed : !given.is_upper && !given.has_unit_diagonal,
         "a system's flags suit its matrix");
  Types results = parts_of({right});
  if (!given.is_triangular) {
    expected.resize(expected.size() - 2);
    results.push_back(TensorType::contiguous(DType::i32, expected));
  }
  return results;
}

Types fft(const Types& parts, const SymInt& length, bool is_inverse, bool is_real) {
  TensorType tensor = whole(parts, 1);
  ensure_floats(parts);
  const SymInt terms = is_real ? floor_div(length, 2) + 1 : length;
  ensure(guard_less(0, length) && guard_equal(tensor.sizes.back(), is_inverse ? terms : length) &&
             is_complex(tensor.dtype) == (is_inverse || !is_real),
         "a Fourier transform has a signal or a spectrum of its length");
  tensor.sizes.back() = is_inverse ? length : terms;
  tensor.dtype =
      is_inverse && is_real ? real_dtype(tensor.dtype) : promote(tensor.dtype, DType::c64);
  return parts_of({tensor});
}

}  // namespace

Types prim::results_of(Method method, const TensorType& matrices) {
  const Shape batch(matrices.sizes.begin(), matrices.sizes.end() - 2);
  const auto each = [&](DType dtype, const Shape& sizes) {
    return TensorType::contiguous(dtype, joined(batch, sizes));
  };
  const SymInt& m = matrices.sizes.end()[-2];
  const SymInt& n = matrices.sizes.back();
  const SymInt k = min(m, n);
  const DType dtype = matrices.dtype;
  const DType real = real_dtype(dtype);
  const TensorType info = each(DType::i32, {});
  const auto square = [&](DType of) {
    ensure(guard_equal(m, n), "the method has square matrices");
    return each(of, {n, n});
  };
  const auto without_vectors = [](const Types& types) { return Types{types[0], types[2]}; };
  switch (method) {
    case Method::cholesky:
      return {square(dtype), info};
    case Method::lu:
      return {each(dtype, {m, n}), each(DType::i32, {k}), info};
    case Method::permutation:
      return {each(DType::i64, {n}), each(DType::i64, {n})};
    case Method::geqrf:
      return {each(dtype, {m, n}), each(dtype, {k})};
    case Method::qr:
      return {each(dtype, {m, k}), each(dtype, {k, n})};
    case Method::qr_complete:
      return {each(dtype, {m, m}), each(dtype, {m, n})};
    case Method::eigh:
      return {each(real, {n}), square(dtype), info};
    case Method::eigvalsh:
      return without_vectors(results_of(Method::eigh, matrices));
    case Method::eig:
      return {each(promote(dtype, DType::c64), {n}), square(promote(dtype, DType::c64)), info};
    case Method::eigvals:
      return without_vectors(results_of(Method::eig, matrices));
    case Method::svd:
      return {each(dtype, {m, k}), each(real, {k}), each(dtype, {k, n}), info};
    case Method::svd_full:
      return {each(dtype, {m, m}), each(real, {k}), each(dtype, {n, n}), info};
    case Method::svdvals:
      return {each(real, {k}), info};
    case Method::ldl:
    case Method::ldl_hermitian:
      return {square(dtype), each(DType::i32, {n}), info};
    case Method::ldl_solve:
    case Method::ldl_solve_hermitian:
      ensure(guard_less(m, n), "an augmented matrix has a column of pivots");
      return {each(dtype, {m, n - m - 1}), info};
    default:
      return {square(dtype)};
  }
}

std::vector<OpRow> linalg_primitive_rows() {
  return {
      {"prim.linalg(Tensor[] parts, str method) -> Tensor[]",
       rule<linalg>,
       {.kind = Kind::linalg, .role = Role::library_call}},
      {"prim.solve(Tensor[] matrix, Tensor[] right, bool is_triangular=False, bool is_upper=False, "
       "bool has_unit_diagonal=False, bool is_transposed=False) -> Tensor[]",
       solve,
       {.kind = Kind::solve, .role = Role::library_call}},
      {"prim.fft(Tensor[] parts, int length, bool is_inverse=False, bool is_real=False)"
       " -> Tensor[]",
       rule<fft>,
       {.kind = Kind::fft, .role = Role::library_call}},
  };
}

}  // namespace frit::ir
