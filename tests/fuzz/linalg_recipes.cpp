// Linear algebra, contractions and Fourier transforms. Their errors can be bounded only for
// well-conditioned operands, so each recipe first makes some from a tensor's elements.

#include "fuzz/linalg_recipes.h"

#include "fuzz/bounds.h"
#include "fuzz/layers.h"
#include "fuzz/op_call.h"

namespace frit::fuzz {
namespace {

using Args = const Operands&;
using Count = std::int64_t;

/// Up to four matrices of real elements from -1 to 1. Their number follows the tensor's size.
Tensor tame(const Tensor& x, Count rows, Count columns) {
  const Tensor reals =
      is_complex(x.dtype()) ? real(x) : to(x, x.dtype() == DType::f64 ? DType::f64 : DType::f32);
  const Tensor flat = flatten(where(isfinite(reals), clamp(reals, -4, 4) / 4, 0));
  const Size count = sym_min((flat.numel() + rows * columns - 1) / (rows * columns), 4);
  return reshape(pad(flat, {0, count * rows * columns - flat.numel()}), {count, rows, columns});
}

Slot keep_tame(Draft& draft, Slot source, Count rows, Count columns, bool is_complex) {
  const auto apply = [=](Args x) {
    const Tensor values = tame(x[0], rows, columns);
    return is_complex ? complex(values, flip(values, -1)) : values;
  };
  return draft.keep({"tame", {source}, apply, bounds::exact});
}

/// The diagonal outweighs the rest, and its elements are far apart. So are the eigenvalues and the
/// singular values, and either triangle makes a positive-definite matrix.
Slot keep_dominant(Draft& draft, Slot matrices) {
  const auto apply = [](Args x) {
    const Size n = x[0].size(-1);
    return (triu(x[0], 1) + tril(x[0], -1)) / 32 + eye(n) * (arange(n) + 1);
  };
  return draft.keep({"dominant", {matrices}, apply, bounds::exact});
}

Slot keep_first(Draft& draft, Slot batch) {
  return draft.keep({"select", {batch}, [](Args x) { return select(x[0], 0, 0); }, bounds::moves});
}

}  // namespace

Step linear_algebra(Draft& draft) {
  Random& random = draft.random();
  const std::string op = draft.op();
  const Count n = op == "linalg_cross" ? 3 : random.among({1, 2, 3, 4, 8});
  const Slot source = draft.pick();
  const Slot right = keep_tame(draft, source, n, n, random.one_in(4));
  Slot a = keep_dominant(draft, right);
  const bool wants_rank_2 = op == "trace" || op.starts_with("linalg_tensor") || op.ends_with("dot");
  a = wants_rank_2 ? keep_first(draft, a) : a;
  if (op.starts_with("linalg_solve") && op != "linalg_solve_triangular") {
    a = draft.keep({"flip", {a}, [](Args x) { return flip(x[0], -2); }, bounds::moves});
  }

  OpCall call(draft, op, a);
  const std::size_t b = call.operand(wants_rank_2 ? keep_first(draft, right) : right);
  const auto first = [](Args x) { return x[0]; };
  const auto second = [b](Args x) { return x[b]; };
  const auto factors = [b](Args x) { return select(x[b], -1, 0) / 2; };
  const auto pivots = [n](Args x) { return full({x[0].size(0), n}, n, DType::i32); };
  for (const char* name : {"B", "b", "other", "y", "input3"}) {
    call.derived(name, second);
  }
  call.derived("input2", op == "ormqr" ? OpCall::Rule(factors) : first).derived("tau", factors);
  call.derived("pivots", pivots).derived("LU_pivots", pivots);
  call.derived("tensors", [b](Args x) { return Tensors{x[0], x[b], x[0]}; });
  call.value("equation", random.among<std::string>(
                             {"bij,bjk,bkl->bil", "...ii,...ij,...jk", "aij,bjk,ckk->ca"}));
  call.value("mode", random.among<std::string>({"reduced", "complete", "r"}));
  call.value("UPLO", random.among<std::string>({"L", "U"}));
  call.value("driver", random.among<std::string>({"gels", "gelsy", "gelsd"}));
  const OpCall::Value order = op.ends_with(".named")
                                  ? OpCall::Value(random.among<std::string>({"fro", "nuc"}))
                                  : Scalar(random.among({1.0, -1.0, 2.0, -2.0}));
  call.value("ord", order).value("p", order);
  call.value("dim",
             op.find("norm") != std::string::npos ? OpCall::Value(Sizes{-1, -2}) : Scalar(-1));
  call.value("pivot", Scalar(true)).value("ind", Scalar(1)).value("N", Scalar(3));
  call.value("n", Scalar(random.between(-2, 3)));
  call.value("dims_self", Sizes{0}).value("dims_other", Sizes{1});
  for (const char* name : {"atol", "rtol", "rcond", "dims", "dtype"}) {
    call.value(name, std::nullopt);
  }
  if (op == "linalg_tensorsolve") {
    call.derived("other", factors);
  }
  return call.step(op == "linalg_matrix_rank" ? bounds::exact : bounds::special);
}

Step fourier_transform(Draft& draft) {
  Random& random = draft.random();
  const std::string op = draft.op();
  const bool is_complex = op == "istft" || random.one_in(3);
  const Slot signal = keep_tame(draft, draft.pick(), random.among({1, 5, 6}),
                                random.among({2, 7, 12, 37}), is_complex);
  OpCall call(draft, op, op == "stft" ? keep_first(draft, signal) : signal);
  call.value("norm", random.among<std::string>({"backward", "forward", "ortho"}));
  call.value("n_fft", Scalar(op == "stft" ? 6 : 5))
      .value("hop_length", Scalar(random.between(1, 3)));
  call.value("pad_mode", random.among<std::string>({"reflect", "constant"}));
  call.value("return_complex", Scalar(true));
  for (const char* name : {"win_length", "window", "onesided", "dtype"}) {
    call.value(name, std::nullopt);
  }
  return call.step(bounds::special);
}

}  // namespace frit::fuzz
