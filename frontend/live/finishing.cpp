// The part of a recorder that runs its tape, and fills the pending tensors.

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <utility>

#include "frontend/dispatch/generator.h"
#include "frontend/dispatch/sandbox.h"
#include "frontend/live/compile_tape.h"
#include "frontend/live/recorder.h"
#include "frontend/live/tape_player.h"

namespace frit::frontend::live {

using detail::Access;
using detail::TensorState;

bool Recorder::search(bool is_complete) {
  // It may hold the last reference to a variant, which must not be freed under the lock.
  follower_.drop();
  return cache_.inspect(
      [&](VariantCache::Variants variants) { return follower_.search(variants, is_complete); });
}

void Recorder::close_tape(std::span<const Tensor> results) {
  std::vector<Ref>& outputs = tape_.outputs;
  outputs.clear();
  // A result that has its values already needs no output, but explanations show it if it is an
  // input.
  for (const Tensor& result : results) {
    if (!result.defined()) {
      continue;
    }
    const TensorState& state = state_of(result);
    if (!std::holds_alternative<runtime::Array>(state.content) &&
        !std::holds_alternative<detail::MetaTensor>(state.content)) {
      outputs.push_back(ref_of(result));
      pending_at(outputs.back()).is_returned = true;
    } else if (const auto input = buffers_->inputs.find(&state)) {
      outputs.push_back(~static_cast<Ref>(*input));
    }
  }
  tape_.returned = outputs.size();
  for (std::size_t result = 0; result < result_count(); ++result) {
    if (buffers_->pending[result].use_count() > 1 &&
        !std::exchange(pending_at(result).is_returned, false)) {
      outputs.push_back(static_cast<Ref>(result));
    }
  }
}

std::string Recorder::why_not_newest() {
  const auto variants = cache_.variants();
  std::string reason;
  if (!variants.empty()) {
    follower_.follow(variants.back(), /*is_complete=*/true, &reason);
    follower_.drop();
  }
  return reason;
}

std::vector<std::size_t> Recorder::frozen_inputs() const {
  if (!cache_.options().freeze) {
    return {};
  }
  // What only this recorder still holds was a temporary or has been replaced, and will not be back.
  std::unordered_map<const TensorState*, std::int64_t> holds;
  const auto& inputs = tape_.arguments.tensors;
  for (const Tensor& input : inputs) {
    ++holds[Access::state(input).get()];
  }
  for (std::size_t result = 0; result < result_count(); ++result) {
    ++holds[pending_at(result).value.get()];
  }
  std::vector<std::size_t> positions;
  for (std::size_t position = tape_.own_tensors; position < inputs.size(); ++position) {
    const auto& state = Access::state(inputs[position]);
    if (state.use_count() > holds[state.get()] && !snapshots_.holds(inputs[position])) {
      positions.push_back(position);
    }
  }
  return positions;
}

const VariantCache::Match& Recorder::find_or_compile() {
  if (follower_.advance(/*is_complete=*/true) || search(/*is_complete=*/true)) {
    return follower_.match();
  }
  // Each tape of a call may need a variant of its own.
  const auto is_full = [this](VariantCache::Variants variants) {
    return std::ssize(variants) - earlier_tapes_ >= cache_.options().max_variants;
  };
  const auto compile = [&](VariantCache::Variants earlier) -> std::optional<Variant> {
    // Another thread may have compiled it while this one waited.
    if (follower_.search(earlier, /*is_complete=*/true) || is_full(earlier)) {
      return std::nullopt;
    }
    const std::vector<std::size_t> frozen = frozen_inputs();
    Variant variant = compile_tape(tape_, arguments_, cache_.options(), earlier, frozen);
    variant.recompile_reason = why_not_newest();
    return variant;
  };
  if (cache_.inspect(is_full)) {
    // The last variant may have come since the search.
    search(/*is_complete=*/true);
  } else if (const auto variant = cache_.extend(compile)) {
    ensure(follower_.follow(variant, /*is_complete=*/true), "a variant accepts its own tape");
  }
  return follower_.match();
}

void Recorder::run() {
  if (earlier_tapes_ > 0 && tape_.steps.empty()) {
    // An earlier tape has done all the work.
    return;
  }
  const VariantCache::Match* match = nullptr;
  try {
    match = &find_or_compile();
    if (match->variant == nullptr) {
      cache_.note_limit([this] { return why_not_newest(); });
    }
  } catch (...) {
    roll_back();
    throw;
  }
  if (match->variant == nullptr) {
    run_op_by_op();
    return;
  }
  try {
    const detail::Leaves values = cache_.run(*match, tape_.arguments, cache_.options().threads);
    for (std::size_t output = 0; output < tape_.outputs.size(); ++output) {
      if (tape_.outputs[output] >= 0) {
        fill(tape_.outputs[output], values.tensors[output]);
      }
    }
  } catch (const Error&) {
    // The plain function would have made the assignments that come before the op that failed. They
    // can be computed again unless the kernels may have overwritten what they read.
    if (!tape_.writes && tape_.outputs.size() > tape_.returned) {
      try_to_fill(tape_.arguments.tensors);
    }
    fill_with_replaced();
    throw;
  } catch (...) {
    fill_with_replaced();
    throw;
  }
}

void Recorder::run_op_by_op() {
  try {
    fill_eagerly(tape_.arguments.tensors);
  } catch (...) {
    fill_with_replaced();
    throw;
  }
}

void Recorder::roll_back() {
  fill_with_replaced();
  tape_.outputs.clear();
  for (std::size_t result = 0; result < result_count(); ++result) {
    if (is_held_and_empty(result)) {
      tape_.outputs.push_back(static_cast<Ref>(result));
    }
  }
  const auto is_meta = [](const Tensor& input) {
    return std::holds_alternative<detail::MetaTensor>(state_of(input).content);
  };
  if (tape_.outputs.empty() ||
      (tape_.writes && std::ranges::any_of(tape_.arguments.tensors, is_meta))) {
    return;
  }
  try_to_fill(inputs_to_spare());
}

std::vector<Tensor> Recorder::inputs_to_spare() const {
  std::vector<Tensor> inputs = tape_.arguments.tensors;
  if (!tape_.writes) {
    return inputs;
  }
  std::vector<runtime::Array> arrays(inputs.size());
  std::ranges::transform(inputs, arrays.begin(), array_of);
  const Sandbox copies(arrays, {}, {}, Sandbox::Place::same_device);
  inputs.clear();
  for (const runtime::Array& array : arrays) {
    inputs.push_back(make_tensor(copies.relocated(array)));
  }
  return inputs;
}

Tensor Recorder::compute_aside(const Tensor& tensor) {
  const Ref wanted = ref_of(append(ir::make_call<Tensor>("clone", tensor), tensor.device(), {})[0]);
  const Entered eager(default_mode());
  const IterationKeys spare = spare_keys();
  std::vector<Tensor> values;
  tape_.outputs = {wanted};
  run_eagerly(tape_, inputs_to_spare(), values);
  return values.at(wanted);
}

bool Recorder::is_held_and_empty(std::size_t result) const {
  const std::shared_ptr<TensorState>& state = buffers_->pending[result];
  return state.use_count() > 1 && state->filled_with.load(std::memory_order_relaxed) == nullptr;
}

void Recorder::fill(std::size_t result, const Tensor& value) {
  if (is_held_and_empty(result)) {
    pending_at(result).value = settled_state(value);
    buffers_->pending[result]->filled_with.store(pending_at(result).value.get(),
                                                 std::memory_order_release);
  }
}

void Recorder::fill_eagerly(std::span<const Tensor> inputs) {
  std::vector<Tensor> values;
  const auto fill_all = [&] {
    for (std::size_t result = 0; result < values.size(); ++result) {
      if (values[result].defined()) {
        fill(result, values[result]);
      }
    }
  };
  try {
    run_eagerly(tape_, inputs, values);
  } catch (...) {
    fill_all();
    throw;
  }
  fill_all();
}

void Recorder::try_to_fill(std::span<const Tensor> inputs) {
  const IterationKeys spare = spare_keys();
  try {
    fill_eagerly(inputs);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // The tensors from the failing op on stay empty, and say so if they are used.
  }
}

void Recorder::fill_with_replaced() {
  for (std::size_t result = 0; result < result_count(); ++result) {
    if (is_held_and_empty(result)) {
      buffers_->pending[result]->filled_with.store(pending_at(result).value.get(),
                                                   std::memory_order_release);
    }
  }
}

}  // namespace frit::frontend::live
