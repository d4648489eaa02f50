// Products, attention, norms and losses.

#include <cmath>

#include "frontend/dispatch/dispatch.h"
#include "fuzz/bounds.h"
#include "fuzz/layers.h"
#include "fuzz/op_call.h"

namespace frit::fuzz {
namespace {

using Args = const Operands&;
using Count = std::int64_t;
using frontend::dispatch_many;

Step dense_product(Draft& draft, Slot input) {
  const std::string& op = draft.op();
  Random& random = draft.random();
  if (op.ends_with("mm")) {
    input = keep_with_rank(draft, input, op == "bmm" ? 3 : 2);
  }
  // With 0, there are as many features as before, so that the source can be added.
  const Count count = random.among({0, 0, 0, 1, 3, 8, 16, 17, 33, 48, 70, 100});
  const auto features = [=](const Tensor& x) { return count == 0 ? x.size(-1) : Size(count); };
  const bool is_linear = op == "linear";
  const bool is_batched = op == "bmm" || (op == "matmul" && random.one_in(2));
  std::vector operands{input, parameter(draft, input, [=](const Tensor& x) {
                         Sizes sizes{x.size(-1), features(x)};
                         if (is_batched && x.rank() > 2) {
                           sizes.insert(sizes.begin(), x.size(-3));
                         }
                         return is_linear ? Sizes{sizes[1], sizes[0]} : sizes;
                       })};
  if (op == "addmm" || (is_linear && random.one_in(2))) {
    operands.push_back(
        parameter(draft, input, [=](const Tensor& x) { return Sizes{features(x)}; }));
  }
  const double beta = random.among({1, 1, 0, -1});
  const double alpha = random.among({1, 1, 1, 0, -1});
  const auto apply = [=](Args x) {
    if (op == "addmm") {
      // Negative factors could make either zero.
      return addmm(x[2], x[0], x[1], beta, alpha) + 0;
    }
    return x.size() > 2 ? linear(x[0], x[1], x[2]) : dispatch_many(op, x[0], x[1])[0];
  };
  return {op, operands, apply, bounds::contracts};
}

// Attention. Its operands are a query, a key, a value, and perhaps what a mask is made of.

struct Attention {
  /// One of none, causal, bool and added.
  std::string masking;
  std::optional<double> scale;
  /// Whether two heads of queries share each head of keys and values.
  bool is_grouped;

  [[nodiscard]] bool has_mask() const { return masking == "bool" || masking == "added"; }
  [[nodiscard]] bool is_causal() const { return masking == "causal"; }

  [[nodiscard]] std::optional<Tensor> mask(Args x) const {
    if (!has_mask()) {
      return std::nullopt;
    }
    return masking == "bool" ? x[3] > 0 : where(x[3] > -2, x[3], -INFINITY);
  }

  [[nodiscard]] Tensor whole(const std::string& op, Args x) const {
    const double dropout_p = op == "attention_with_dropout" ? 0.5 : 0;
    return dispatch_many(op, x[0], x[1], x[2], mask(x), dropout_p, is_causal(), scale,
                         is_grouped)[0];
  }

  /// As models write it, for the compiler to recognise.
  [[nodiscard]] Tensor written_out(Args x) const {
    const DType wide = x[0].dtype() == DType::f64 ? DType::f64 : DType::f32;
    const auto for_each_head = [&](const Tensor& given) {
      const Tensor shared = to(given, wide);
      return is_grouped ? flatten(stack({shared, shared}, -3), -4, -3) : shared;
    };
    Tensor scores =
        matmul(to(x[0], wide), transpose(for_each_head(x[1]), -1, -2)) * scale.value_or(1);
    if (is_causal()) {
      const Tensor is_seen = tril(ones({scores.size(-2), scores.size(-1)}, DType::boolean));
      scores = where(is_seen, scores, -INFINITY);
    } else if (has_mask()) {
      scores = masking == "bool" ? masked_fill(scores, *mask(x), -INFINITY) : scores + *mask(x);
    }
    return matmul(softmax(scores, -1), for_each_head(x[2]));
  }

  [[nodiscard]] Tensors forward(Args x) const {
    return dispatch_many("attention_with_logsumexp", x[0], x[1], x[2], mask(x), is_causal(), scale);
  }

  /// The gradient is the last operand.
  [[nodiscard]] Tensors backward(Args x) const {
    const Tensors saved = forward(x);
    return dispatch_many("attention_backward", x.back(), x[0], x[1], x[2], saved[0], saved[1],
                         mask(x), is_causal(), scale);
  }
};

std::vector<Slot> attention_operands(Draft& draft, const Attention& layer, bool needs_heads) {
  Random& random = draft.random();
  Slot query = pick_input(draft, true);
  query = keep_with_rank(draft, query, std::max<Count>(draft.rank(query), needs_heads ? 3 : 2));
  // With 0, these are the query's own.
  const Count length = random.among({0, 0, 1, 5, 17, 64, 100, 300});
  const Count width = random.among({0, 0, 0, 1, 8, 24});
  const bool shares_heads = !needs_heads && random.one_in(5);
  const auto rows = [=](Count columns) {
    return [=](const Tensor& x) {
      Sizes sizes = x.sizes();
      sizes.back() = columns == 0 ? x.size(-1) : Size(columns);
      sizes.end()[-2] = length == 0 ? x.size(-2) : Size(length);
      return shares_heads ? Sizes{sizes.end()[-2], sizes.back()} : sizes;
    };
  };
  const Slot key = length == 0 && random.one_in(2) ? query : parameter(draft, query, rows(0));
  std::vector operands{query, key, parameter(draft, query, rows(width))};
  if (layer.has_mask()) {
    const bool has_rows = random.one_in(2);
    operands.push_back(parameter(draft, query, [=](const Tensor& x) {
      return Sizes{has_rows ? x.size(-2) : Size(1), length == 0 ? x.size(-2) : Size(length)};
    }));
  }
  if (layer.is_grouped) {
    const auto double_heads = [](Args x) { return cat({x[0], -x[0]}, -3); };
    operands[0] = draft.keep({"double_heads", {query}, double_heads, bounds::moves});
  }
  return operands;
}

}  // namespace

Step dense_layer(Draft& draft) {
  const Slot input = pick_input(draft, false);
  Step layer = with_epilogue(draft, dense_product(draft, input), -1);
  if (draft.random().one_in(3)) {
    layer = with_epilogue(draft, dense_product(draft, draft.keep(layer)), -1);
  }
  return layer;
}

Step experts(Draft& draft) {
  const Slot input = keep_with_rank(draft, pick_input(draft, true), 2);
  const Count groups = draft.random().between(1, 6);
  const Count features = draft.random().among({1, 3, 17, 70});
  const bool divides_k = draft.random().one_in(3);
  const Slot weights = parameter(draft, input, [=](const Tensor& x) {
    return divides_k ? Sizes{x.size(1), features} : Sizes{groups, x.size(1), features};
  });
  const auto apply = [=](Args x) {
    const Tensor places = arange(groups);
    return grouped_mm(x[0], x[1],
                      clamp(places * places, std::nullopt, x[0].size(divides_k ? 1 : 0)));
  };
  return {"grouped_mm", {input, weights}, apply, bounds::contracts};
}

Step attention(Draft& draft) {
  const std::string op = draft.op();
  Random& random = draft.random();
  const Attention layer{random.among({"none", "causal", "bool", "added"}),
                        random.one_in(2) ? std::optional(0.125) : std::nullopt, random.one_in(4)};
  const bool is_for_training = op == "attention_with_logsumexp" || op == "attention_backward";
  const std::vector operands =
      attention_operands(draft, layer, is_for_training || layer.is_grouped);
  Step step{op + '_' + layer.masking, operands, [=](Args x) { return layer.whole(op, x); },
            bounds::attends,          false,    op == "attention_with_dropout"};
  if (op == "attention_with_logsumexp") {
    step.apply = [=, result = random.between(0, 1)](Args x) { return layer.forward(x)[result]; };
  } else if (op == "attention_backward") {
    step.apply = [=](Args x) { return layer.forward(x)[0]; };
    step.operands.push_back(gradient_of(draft, step));
    step.apply = [=, result = random.between(0, 2)](Args x) { return layer.backward(x)[result]; };
    step.bound = bounds::attends_backward;
  } else if (!step.draws && random.one_in(2)) {
    step.name = "written_out_" + step.name;
    step.apply = [=](Args x) { return layer.written_out(x); };
  }
  return with_epilogue(draft, step, -1);
}

Step normalisation(Draft& draft) {
  Random& random = draft.random();
  const Slot input = pick_input(draft, true);
  const bool has_groups = draft.op() == "group_norm";
  const Count axes = std::min(random.among<Count>({1, 1, 2}), draft.rank(input));
  const auto shape = [=](const Tensor& x) {
    const Sizes sizes = x.sizes();
    return has_groups ? Sizes{x.size(1)} : Sizes(sizes.end() - axes, sizes.end());
  };
  OpCall call(draft, draft.op(), input);
  call.derived("normalized_shape", [=](Args x) { return shape(x[0]); });
  for (const char* name : {"weight", "bias"}) {
    random.one_in(3) ? call.value(name, std::nullopt)
                     : call.tensor(name, parameter(draft, input, shape));
  }
  return with_epilogue(draft, call.step(bounds::row_statistic), -1);
}

Step renormalising(Draft& draft) {
  const Slot table =
      draft.pick([](const Tensor& x) { return x.rank() == 2 && is_floating(x.dtype()); });
  OpCall call(draft, draft.op(), table);
  call.derived("indices", [](Args x) { return floor_divide(arange(x[0].size(0)), 2); });
  call.value("norm_type", Scalar(draft.random().among({1.0, 2.0})));
  return call.value("max_norm", Scalar(draft.random().among({0.5, 3.0})))
      .step(bounds::row_statistic);
}

Step loss(Draft& draft) {
  Random& random = draft.random();
  const Slot input = pick_input(draft, true);
  const Count classes = draft.rank(input) == 1 ? 0 : 1;
  OpCall call(draft, draft.op(), input);
  if (draft.op() == "cross_entropy" && random.one_in(3)) {
    call.derived("target", [=](Args x) { return abs(flip(x[0], classes)) / 4; });
    call.value("ignore_index", Scalar(-100));
  } else {
    call.derived("target", [=](Args x) { return argmin(flip(x[0], classes), classes); });
  }
  const auto weights = [=](Args x) { return to(arange(x[0].size(classes)) % 3, x[0].dtype()); };
  random.one_in(2) ? call.value("weight", std::nullopt) : call.derived("weight", weights);
  return call.step(bounds::row_statistic);
}

Step probability_loss(Draft& draft) {
  const Slot input = pick_input(draft, true);
  const auto probabilities = [](const Tensor& x) { return to(x > 0, x.dtype()) / 2 + 0.25; };
  OpCall call(draft, draft.op(), input);
  call.derived("input", [=](Args x) { return probabilities(x[0]); });
  call.derived("target", [=](Args x) { return probabilities(flip(x[0], -1)); });
  return call.step(bounds::row_statistic);
}

Step loss_gradient(Draft& draft) {
  Random& random = draft.random();
  const Slot input = keep_with_rank(draft, pick_input(draft, true), random.between(1, 2));
  const std::string reduction = random.among({"none", "mean", "sum"});
  OpCall call(draft, draft.op(), input);
  call.tensor("input", input).value("reduction", reduction);
  call.derived("target", [](Args x) { return argmin(x[0], -1); });
  call.derived("grad_output", [=](Args x) {
    return reduction == "none" ? select(x[0], -1, 0) : select(flatten(x[0]), 0, 0);
  });
  call.derived("total_weight", [](Args x) { return full({}, 3, x[0].dtype()); });
  const auto weights = [](Args x) { return to(arange(x[0].size(-1)) % 3, x[0].dtype()); };
  random.one_in(2) ? call.value("weight", std::nullopt) : call.derived("weight", weights);
  return call.step(bounds::exact);
}

}  // namespace frit::fuzz
