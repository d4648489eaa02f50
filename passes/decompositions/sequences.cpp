// Ops that add probabilities along a sequence, in the log domain and in f64.

#include <limits>

#include "ir/base/dtypes.h"
#include "passes/decompositions/indexing.h"
#include "passes/decompositions/loops.h"
#include "passes/decompositions/table.h"

namespace frit::passes {
namespace {

using ir::SymInt;
using Tensors = std::vector<Value>;

constexpr double infinity = std::numeric_limits<double>::infinity();

/// log(exp(left) + exp(right)). Of two complex numbers, the greater has the greater real part.
Value add_logarithms(const Value& left, const Value& right) {
  const auto height = [](const Value& x) { return cast(x, DType::f64); };
  const Value is_left = height(left) > height(right);
  const Value greater = where(is_left, left, right);
  const Value lesser = where(is_left, right, left);
  // Two equal infinities have no difference.
  const Value is_settled = call("isinf", height(greater)) & ~isnan(lesser);
  const Value gap = where(is_settled, -infinity, lesser - where(is_settled, 0, greater));
  return greater + call("log1p", exp(gap));
}

Value logcumsumexp(const Value& input, std::int64_t dim) {
  const Value x = cast(at_least_1d(input), ir::promote(input.dtype(), DType::f64));
  const Value steps = call("movedim", x, dim, 0);
  const ir::Shape sizes(steps.sizes().begin() + 1, steps.sizes().end());
  const auto body = [](const Tensors& given) {
    return Tensors(2, add_logarithms(given[1], given[2]));
  };
  const Value totals = scan_over(body, x.builder().full(sizes, -infinity, x.dtype()), steps).back();
  return reshape(cast(call("movedim", totals, 0, dim), input.dtype()), input.sizes());
}

// Connectionist temporal classification. A target of n labels has 2n + 1 states: its labels, with a
// blank before, between and after them.

/// Stands for the logarithm of 0, whose gradients would be NaN.
constexpr double impossible = -1e30;

/// The label of each state, [batch, states], given targets that are padded or concatenated.
Value labels_of(const Value& targets, const Value& lengths, const SymInt& blank) {
  Builder& builder = targets.builder();
  const SymInt& longest = targets.size(-1);
  const Value states = builder.iota({lengths.size(0), 2 * longest + 1}, 1);
  const Value starts = targets.rank() == 1 ? call("cumsum", lengths, 0) - lengths
                                           : builder.iota(lengths.size(0)) * longest;
  call("require",
       (lengths >= 0) & (lengths <= longest) & (starts + lengths <= targets.type().numel()),
       "ctc_loss: a target length is negative, or longer than the targets");
  const Value is_label = ((states & 1) == 1) & ((states >> 1) < call("unsqueeze", lengths, 1));
  const Value positions =
      minimum(call("unsqueeze", starts, 1) + (states >> 1), targets.type().numel());
  const Value padded = call("pad", cast(flattened(targets), DType::i64), ir::Shape{0, 1});
  return where(is_label, call("index", padded, std::vector{maximum(positions, 0)}), blank);
}

/// Each state gets the value of the one that is `steps` before it.
Value shifted(const Value& states, int steps, const Literal& fill) {
  const Value padded = call("pad", states, ir::Shape{steps, 0}, "constant", fill.value);
  return call("narrow", padded, 1, 0, states.size(1));
}

Value ctc_loss(const Context& context, const Value& log_probs, const Value& targets,
               const Value& input_lengths, const Value& target_lengths, const SymInt& blank,
               const std::string& reduction, bool zero_infinity) {
  const Value frames = log_probs.rank() == 3 ? log_probs : call("unsqueeze", log_probs, 1);
  const Value durations = cast(flattened(input_lengths), DType::i64);
  const Value lengths = cast(flattened(target_lengths), DType::i64);
  call("require", (durations >= 0) & (durations <= frames.size(0)),
       "ctc_loss: an input length is negative, or longer than the input");
  const Value labels = labels_of(targets, lengths, blank);
  const Value may_skip = (labels != shifted(labels, 2, -1)) & (labels != blank);
  const Value emitted =
      call("gather", frames, 2, broadcast_to(labels, ir::joined({frames.size(0)}, labels.sizes())));

  const auto advance = [](const Tensors& given) -> Tensors {
    const Value& alpha = given[1];
    const Value skipped = where(given[3], shifted(alpha, 2, impossible), impossible);
    const Value reached =
        add_logarithms(add_logarithms(alpha, shifted(alpha, 1, impossible)), skipped);
    const Value next = maximum(reached + cast(given[2], DType::f64), impossible);
    return {where(given[0] < given[4], next, alpha)};
  };
  const Value states = context.builder.iota(labels.sizes(), 1);
  const Value start = where(states == 0, 0, context.builder.constant(impossible, DType::f64));
  const Value alpha =
      scan_over(advance, start, emitted, {may_skip, call("unsqueeze", durations, 1)}).front();

  const Value last = call("unsqueeze", 2 * lengths, 1);
  const Value ends = where((states == last) | (states == last - 1), alpha, impossible);
  const Value total = call("logsumexp", ends, ir::Axes{1});
  const Value losses = where(total < impossible / 2, zero_infinity ? 0 : infinity, -total);
  const Value result = reduction == "mean"  ? call("mean", losses / maximum(lengths, 1))
                       : reduction == "sum" ? call("sum", losses)
                                            : losses;
  return reshape(cast(result, log_probs.dtype()), context.result().sizes);
}

}  // namespace

std::vector<Decomposition> sequence_decompositions() {
  return {{"logcumsumexp", decomposition<logcumsumexp>}, {"ctc_loss", decomposition<ctc_loss>}};
}

}  // namespace frit::passes
