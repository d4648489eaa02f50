// Recipes for the ops that iterate, count in bins, or read uneven windows.

#include "fuzz/special_recipes.h"

#include <frit/frit.h>

#include "fuzz/bounds.h"
#include "fuzz/op_call.h"

namespace frit::fuzz {
namespace {

using Args = const Operands&;

/// Small whole numbers from 1 to 3, so that no loop is long and every sum is exact.
Tensor levels(const Tensor& x) {
  return to(x != 0, DType::f32) + to(x != 1, DType::f32) + 1;
}

Tensor images(const Tensor& x, std::int64_t rank) {
  Sizes sizes(rank + 2, 4);
  sizes[0] = 1;
  sizes[1] = x.numel();
  Sizes column(rank + 2, 1);
  column[1] = x.numel();
  return expand(reshape(levels(x), column), sizes) * arange(4) % 5;
}

}  // namespace

Step iterating(Draft& draft) {
  OpCall call(draft, draft.op(), draft.pick());
  call.derived("input", [](Args x) { return levels(x[0]) / 2 + 0.75; });
  for (const char* second : {"n", "other"}) {
    call.derived(second, [](Args x) { return 5 - levels(x[0]); });
  }
  return call.step(bounds::special);
}

Step binning(Draft& draft) {
  OpCall call(draft, draft.op(), draft.pick());
  call.derived("input", [](Args x) { return reshape(levels(x[0]), {x[0].numel(), 1}); });
  call.value("weight", std::nullopt).value("density", Scalar(false));
  call.value("min", Scalar(0.5)).value("max", Scalar(2.5));
  call.derived("bins", [op = std::string(draft.op())](Args /*x*/) -> OpCall::Value {
    const Tensor edges = arange(0.0, 4.0);
    if (op == "histogramdd") {
      return Tensors{edges};
    }
    return op == "histogram.bins_tensor" ? OpCall::Value(edges) : Scalar(4);
  });
  return call.step(bounds::exact);
}

Step transcribing(Draft& draft) {
  const auto loss = [](Args x) {
    const Tensor frames = reshape(-levels(x[0]), {x[0].numel(), 1, 1}) * arange(1, 4);
    const Tensor durations = full({1}, sym_min(x[0].numel(), 6), DType::i64);
    return ctc_loss(frames, arange(1, 3), durations, floor_divide(durations, 3));
  };
  return {"ctc_loss", {draft.pick()}, loss, bounds::special};
}

Step windowing(Draft& draft) {
  const std::int64_t rank = draft.op() == "fractional_max_pool3d" ? 3 : 2;
  OpCall call(draft, draft.op(), draft.pick());
  for (const char* first : {"input", "grad_output"}) {
    call.derived(first, [rank](Args x) { return images(x[0], rank); });
  }
  call.derived("random_samples", [rank](Args x) { return full({1, x[0].numel(), rank}, 0.25); });
  call.derived("input_size", [](Args x) { return Sizes{1, x[0].numel(), 3, 7}; });
  call.value("kernel_size", Sizes(rank, 2)).value("output_size", Sizes(rank, 2));
  call.value("size", Sizes{2, 5}).value("antialias", Scalar(true));
  call.value("mode", draft.random().among({"bilinear", "bicubic", "lanczos"}));
  for (const char* scale : {"scale_factor", "scales_h", "scales_w"}) {
    call.value(scale, std::nullopt);
  }
  return call.step(bounds::special);
}

}  // namespace frit::fuzz
