// Factorisations, solves and Fourier transforms on a GPU. The libraries want column-major matrices
// of interleaved complex numbers, and leave their results packed together. The nodes around each
// call do that packing and unpacking.

#include <algorithm>
#include <array>
#include <cmath>

#include "ir/ops/primitives/vendors.h"
#include "passes/decompositions/linalg/matrices.h"
#include "passes/decompositions/linalg/small_matrices.h"
#include "passes/decompositions/loops.h"
#include "passes/decompositions/reductions.h"
#include "passes/gpu/library/rows.h"

namespace frit::passes::gpu {
namespace {

using ir::Shape;
using ir::SymInt;
using Routine = prim::VendorLinalg<Value>;
using Tensors = std::vector<Value>;

/// Joins the parts of a tensor along a last axis, and leaves one batch axis before `kept` others.
Value interleaved(const Tensors& parts, std::int64_t kept) {
  const Shape& sizes = parts.front().sizes();
  const SymInt batch = ir::product(std::span(sizes).first(sizes.size() - kept));
  const Shape rest = ir::joined(Shape(sizes.end() - kept, sizes.end()), {std::ssize(parts)});
  return reshape(call("stack", parts, -1), ir::joined({batch}, rest));
}

/// Between row-major and column-major [batch, _, _, parts].
Value flipped(const Value& matrices) {
  return permute(matrices, {0, 2, 1, 3});
}

Value column_major(const Tensors& parts) {
  return flipped(interleaved(parts, 2));
}

Value conjugated(const Value& x) {
  return where(x.builder().iota(x.sizes(), -1) == 1, -x, x);
}

/// Keeps the elements of column-major matrices whose row and column satisfy `is_kept`.
Value masked(const Value& matrices, auto is_kept) {
  Builder& builder = matrices.builder();
  return where(is_kept(builder.iota(matrices.sizes(), 2), builder.iota(matrices.sizes(), 1)),
               matrices, 0);
}

Value lower_triangle(const Value& matrices) {
  return masked(matrices, [](const Value& row, const Value& column) { return row >= column; });
}

Value upper_triangle(const Value& matrices) {
  return masked(matrices, [](const Value& row, const Value& column) { return row <= column; });
}

/// Collects the results of a call, as the parts and in the sizes that its primitive has.
class Unpacker {
 public:
  explicit Unpacker(const Candidate& call) : types_(call.node.types) {}

  Unpacker& plain(const Value& x) {
    results_.push_back(reshape(x, types_.at(results_.size()).sizes));
    return *this;
  }
  Unpacker& parts(const Value& x) {
    for (const Value& part : call_many("unbind", x, -1)) {
      plain(part);
    }
    return *this;
  }
  Unpacker& matrices(const Value& x) { return parts(flipped(x)); }
  [[nodiscard]] Tensors results() const { return results_; }

 private:
  const std::vector<ir::TensorType>& types_;
  Tensors results_;
};

/// The routines that iterate may not end if they meet a NaN or an infinity, so they get zeros for
/// such a matrix. As on the CPU, its results are NaN, and a NaN is also a failure.
class Screened {
 public:
  explicit Screened(const Value& matrices)
      : has_nan_(any_in(isnan(matrices))),
        is_faulty_(any_in(~call("isfinite", matrices))),
        finite_(unless_faulty(matrices, 0)) {}

  [[nodiscard]] const Value& finite() const { return finite_; }
  [[nodiscard]] Value result(const Value& x) const { return unless_faulty(x, std::nan("")); }
  [[nodiscard]] Value info(const Value& info) const { return where(has_nan_, 1, info); }

 private:
  static Value any_in(const Value& flags) { return reduce(ir::Reduction::max, flags, {1, 2, 3}); }

  [[nodiscard]] Value unless_faulty(const Value& x, double other) const {
    return where(emit(prim::Broadcast{is_faulty_, x.sizes(), {0}}), other, x);
  }

  Value has_nan_;
  Value is_faulty_;
  Value finite_;
};

Tensors qr(const Value& a, Method method, Unpacker out) {
  const Tensors packed = emit_many(Routine{a, "geqrf"});
  if (method == Method::geqrf) {
    return out.matrices(packed[0]).parts(packed[1]).results();
  }
  const SymInt k = ir::min(a.size(1), a.size(2));
  const SymInt columns = method == Method::qr ? k : a.size(2);
  const Value unused =
      a.builder().full({a.size(0), columns - k, a.size(2), a.size(3)}, 0, a.dtype());
  const Value reflectors =
      emit(prim::Concat{Tensors{emit(prim::Slice{packed[0], 1, 0, k}), unused}, 1});
  return out.matrices(emit(Routine{reflectors, "orgqr", {}, packed[1]}))
      .matrices(upper_triangle(emit(prim::Slice{packed[0], 2, 0, columns})))
      .results();
}

Tensors eigh(const Value& a, bool has_vectors, Unpacker out) {
  const Screened input(lower_triangle(a));
  const Tensors found = emit_many(Routine{input.finite(), "syevd", has_vectors ? "V" : "N"});
  out.plain(input.result(found[1]));
  if (has_vectors) {
    out.matrices(input.result(found[0]));
  }
  return out.plain(input.info(found[2])).results();
}

/// cuSOLVER takes no wide matrix, so it is given the adjoint, whose U and V are exchanged.
Tensors svd(const Value& a, Method method, Unpacker out) {
  const auto adjoint_of = [](const Value& x) { return conjugated(flipped(x)); };
  const bool is_wide = ir::guard_less(a.size(2), a.size(1));
  const Screened input(is_wide ? adjoint_of(a) : a);
  const char* const vectors = method == Method::svd_full ? "A" : "S";
  const Tensors found =
      emit_many(Routine{input.finite(), "gesvd", method == Method::svdvals ? "N" : vectors});
  if (method == Method::svdvals) {
    out.plain(input.result(found[2]));
  } else {
    out.matrices(input.result(is_wide ? adjoint_of(found[3]) : found[1]))
        .plain(input.result(found[2]))
        .matrices(input.result(is_wide ? adjoint_of(found[1]) : found[3]));
  }
  return out.plain(input.info(found[4])).results();
}

/// Follows every row through the swaps, one swap in each iteration.
Tensors permutation(const Value& pivots, Unpacker out) {
  const SymInt& n = pivots.size(-1);
  const Value others = cast(interleaved({pivots}, 2), DType::i64) - 1;
  const Shape sizes{others.size(0), n};
  const auto swap = [&](const Tensors& given) {
    const Value& row = given[0];
    const Value& places = given[1];
    const Value other = with_unit_axis(given[2], 1);
    const Value swapped = where(places == row, other, where(places == other, row, places));
    return Tensors{where((other >= 0) & (other < n), swapped, places)};
  };
  const Value rows = pivots.builder().iota(sizes, 1);
  const Value places = scan_over(swap, rows, transposed(reshape(others, sizes))).front();
  const Value order = emit(prim::Scatter{rows, rows, {pivots.builder().iota(sizes, 0), places}});
  return out.plain(order).plain(places).results();
}

/// Without rows or columns, the only elements are info, and those of a whole orthogonal matrix.
Tensors of_empty_matrices(const Candidate& call, const Tensors& parts) {
  Builder& builder = parts.front().builder();
  Tensors results;
  bool is_imaginary = false;
  for (const ir::TensorType& type : call.node.types) {
    const bool is_matrix = type.rank() == parts.front().rank();
    results.push_back(
        is_matrix && !is_imaginary
            ? cast(builder.iota(type.sizes, -2) == builder.iota(type.sizes, -1), type.dtype)
            : builder.full(type.sizes, 0, type.dtype));
    is_imaginary = is_matrix && parts.size() == 2 && !is_imaginary;
  }
  return results;
}

bool is_empty(const Value& matrices) {
  return ir::guard_equal(matrices.size(-2), 0) || ir::guard_equal(matrices.size(-1), 0);
}

bool has_routine(const Candidate& call) {
  constexpr std::array served{Method::cholesky, Method::lu,       Method::permutation,
                              Method::geqrf,    Method::qr,       Method::qr_complete,
                              Method::eigh,     Method::eigvalsh, Method::svd,
                              Method::svd_full, Method::svdvals};
  const Method method = prim::method_named(call.as<prim::Linalg>().method);
  return std::ranges::count(served, method) > 0 && !is_small(call.types());
}

Tensors by_routine(const Candidate& call, const Values& values) {
  const auto [parts, name] = ir::as<prim::Linalg>(call.node.call.map(values));
  const Method method = prim::method_named(name);
  Unpacker out(call);
  if (is_empty(parts.front())) {
    return of_empty_matrices(call, parts);
  }
  if (method == Method::permutation) {
    return permutation(parts.front(), out);
  }
  const Value a = column_major(parts);
  switch (method) {
    case Method::cholesky: {
      const Tensors found = emit_many(Routine{a, "potrf"});
      return out.matrices(lower_triangle(found[0])).plain(found[1]).results();
    }
    case Method::lu: {
      const Tensors found = emit_many(Routine{a, "getrf"});
      return out.matrices(found[0]).plain(found[1]).plain(found[2]).results();
    }
    case Method::eigh:
    case Method::eigvalsh:
      return eigh(a, method == Method::eigh, out);
    case Method::svd:
    case Method::svd_full:
    case Method::svdvals:
      return svd(a, method, out);
    default:
      return qr(a, method, out);
  }
}

/// A general system is left to its fallback, which is an LU factorisation and two of these.
bool is_large_triangle(const Candidate& call) {
  return !is_small(call.types()) && call.as<prim::Solve>().is_triangular;
}

Tensors by_trsm(const Candidate& call, const Values& values) {
  const auto system = ir::as<prim::Solve>(call.node.call.map(values));
  if (is_empty(system.right.front())) {
    return system.right;
  }
  const std::string options{system.is_upper ? 'U' : 'L', system.has_unit_diagonal ? 'U' : 'N'};
  const Value x =
      emit(Routine{column_major(system.right), "trsm", options, column_major(system.matrix)});
  return Unpacker(call).matrices(x).results();
}

Tensors by_fft(const Candidate& call, const Values& values) {
  auto [parts, length, is_inverse, is_real] = ir::as<prim::Fft>(call.node.call.map(values));
  if (is_real && is_inverse) {
    const Value term = parts[1].builder().iota(parts[1].sizes(), -1);
    parts[1] = where((term == 0) | (term * 2 == length), 0, parts[1]);
  }
  const Value rows = emit(prim::VendorFft{interleaved(parts, 1), length, is_inverse, is_real});
  return Unpacker(call).parts(rows).results();
}

Tensors refuse(const Candidate& call, const Values& /*values*/) {
  const auto linalg = ir::match<prim::VendorLinalg>(call.node.call);
  fail(Error::Kind::unsupported,
       "the GPU's library does not support this {}: move the tensors to the CPU",
       linalg ? "call of " + linalg->routine : "Fourier transform");
}

}  // namespace

std::vector<LibraryRow> linalg_rows() {
  return {
      {prim::Kind::linalg, has_routine, by_routine},
      {prim::Kind::solve, is_large_triangle, by_trsm},
      {prim::Kind::fft, nullptr, by_fft},
      {prim::Kind::vendor_linalg, nullptr, refuse},
      {prim::Kind::vendor_fft, nullptr, refuse},
  };
}

}  // namespace frit::passes::gpu
