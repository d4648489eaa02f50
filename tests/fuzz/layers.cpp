#include "fuzz/layers.h"

#include <map>
#include <thread>

#include "fuzz/bounds.h"

namespace frit::fuzz {
namespace {

using Args = const Operands&;
using Count = std::int64_t;

/// It fills whole pages in every dtype, so both of its ends touch a guard.
constexpr Count pool_elements = 65'536;

/// What parameters are cut from. It holds no -0, since a sum may start from a bias or from +0.
const Tensor& pool_of(DType dtype, bool has_special_values) {
  static std::map<std::pair<DType, bool>, Tensor> pools;
  Tensor& pool = pools[{dtype, has_special_values}];
  if (!pool.defined()) {
    const Call call{.storages = {{dtype, pool_elements}},
                    .special_rarity = has_special_values ? 300 : 0};
    pool = add_(make_arguments(call).storages[0], zeros({}, dtype));
  }
  return pool;
}

/// One copy for each GPU, so that parameters overlap there as they do on the CPU.
Tensor pool_on(Device device, const Tensor& pool) {
  if (!device.is_gpu()) {
    return pool;
  }
  static std::map<std::pair<const Tensor*, std::string>, Tensor> copies;
  Tensor& copy = copies[{&pool, to_string(device)}];
  if (!copy.defined()) {
    // This thread may be tracing, and would only record the move.
    std::thread([&] { copy = pool.to(device); }).join();
  }
  return copy;
}

/// One for each index along an axis of `like`, which is counted from the end.
Slot parameter_along(Draft& draft, Slot like, Count axis) {
  return parameter(draft, like, [=](const Tensor& x) {
    Sizes sizes(-axis, Size(1));
    sizes.front() = x.size(axis);
    return sizes;
  });
}

Step one_more(Draft& draft, Slot made, Slot source, Count feature_axis) {
  const auto add = [](Args x) { return x[0] + x[1]; };
  const auto multiply = [](Args x) { return x[0] * x[1]; };
  const auto alike = [&] {
    return draft.random().one_in(2)
               ? parameter(draft, made, &Tensor::sizes)
               : draft.pick_with(made, [](const Tensor& left, const Tensor& right) {
                   return left.sizes() == right.sizes();
                 });
  };
  switch (draft.random().between(0, 12)) {
    case 0:
    case 1:
      return {"relu", {made}, [](Args x) { return relu(x[0]); }, bounds::moves};
    case 2:
      return {"gelu", {made}, [](Args x) { return gelu(x[0] / 64); }, bounds::transcendental};
    case 3:
      return {"mul_number", {made}, [](Args x) { return x[0] * x.number; }, bounds::exact};
    case 4:
      return {"add_bias", {made, parameter_along(draft, made, feature_axis)}, add, bounds::adds};
    case 5: {
      const Count axis = -draft.random().between(1, std::max<Count>(draft.rank(made), 1));
      return {"scale", {made, parameter_along(draft, made, axis)}, multiply, bounds::multiplies};
    }
    case 6:
      return {"add_source", {made, source}, add, bounds::adds};
    case 7:
      return {"add_residual", {made, alike()}, add, bounds::adds};
    case 8:
      return {"gate", {made, alike()}, multiply, bounds::multiplies};
    case 9:
      return {"add_", {source, made}, [](Args x) { return add_(x[0], x[1]); }, bounds::exact, true};
    case 10: {
      const DType dtype = draft.random().among(dtypes);
      return {"to", {made}, [=](Args x) { return to(x[0], dtype); }, bounds::exact};
    }
    case 11:
      return {"clone_transposed",
              {made},
              [](Args x) { return contiguous(transpose(x[0], 0, -1)); },
              bounds::moves};
    default:
      return {"tril", {made}, [](Args x) { return tril(x[0]); }, bounds::moves};
  }
}

}  // namespace

Slot pick_input(Draft& draft, bool needs_floats) {
  const Slot slot = draft.pick([](const Tensor& x) { return x.rank() > 0; });
  if (is_floating(draft.dtype(slot)) || (!needs_floats && draft.random().one_in(4))) {
    return slot;
  }
  return draft.keep_as(slot, DType::f32);
}

Tensor with_rank(Tensor x, Count rank) {
  while (x.rank() < rank) {
    x = unsqueeze(x, 0);
  }
  return flatten(x, 0, x.rank() - rank);
}

Slot keep_with_rank(Draft& draft, Slot slot, Count rank) {
  const auto apply = [=](Args x) { return with_rank(x[0], rank); };
  return draft.rank(slot) == rank ? slot : draft.keep({"with_rank", {slot}, apply, bounds::moves});
}

Slot parameter(Draft& draft, Slot like, const std::function<Sizes(const Tensor&)>& sizes_for) {
  const Tensor* pool = &pool_of(draft.dtype(like), draft.random().one_in(8));
  const Count margin = draft.random().one_in(2) ? 0 : draft.random().between(1, 64);
  const bool is_at_end = draft.random().one_in(2);
  const auto apply = [=](Args x) {
    const Sizes sizes = sizes_for(x[0]);
    Size count = 1;
    for (const Size& size : sizes) {
      count = count * size;
    }
    if (!count.is_symbolic() && count > max_elements) {
      throw Draft::Unsuitable{};
    }
    const Size start = is_at_end ? pool_elements - margin - count : Size(margin);
    return view(narrow(pool_on(x[0].device(), *pool), 0, start, count), sizes);
  };
  return draft.keep({.name = "parameter",
                     .operands = {like},
                     .apply = apply,
                     .bound = bounds::independent,
                     .is_parameter = true});
}

Slot gradient_of(Draft& draft, const Step& forward) {
  return parameter(draft, draft.keep(forward), &Tensor::sizes);
}

Step with_epilogue(Draft& draft, Step layer, Count feature_axis) {
  const Slot source = layer.operands.front();
  for (Count left = draft.random().among({0, 0, 0, 1, 1, 2, 3, 4}); left > 0; --left) {
    const Slot made = draft.keep(layer);
    draft.commit();
    layer = one_more(draft, made, source, feature_axis);
  }
  return layer;
}

}  // namespace frit::fuzz
