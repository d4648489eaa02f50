#include "frontend/live/pointer_watch.h"

#include <algorithm>
#include <utility>

#include "frontend/compile/fingerprint.h"
#include "frontend/dispatch/access.h"
#include "ir/base/dtypes.h"
#include "ir/base/fail.h"

namespace frit::frontend::live {
namespace {

using runtime::Array;
using Step = PointerWatch::Step;

/// `into` stores its results after the user's body has returned.
bool is_destination(const Tape& tape, std::size_t input) {
  return input < tape.own_tensors && input + tape.destinations >= tape.own_tensors;
}

Array elements_of(const Step& step, const Tensor& operand, std::size_t input) {
  const Array& whole = layout_of(step.tape.arguments.tensors[input]);
  return is_deferred(operand) ? whole.view(step.mode.visible_type(operand)) : whole;
}

/// Whether the step picks a few elements of a large table by their indices. A checksum of the
/// table would then take far longer than the op.
bool picks_few(const Step& step, const Array& table) {
  constexpr std::int64_t least_ratio = 8;
  constexpr std::int64_t least_elements = 1 << 14;
  const auto holds_indices = [&](const Tensor& operand) {
    return ir::is_integer(is_deferred(operand) ? step.mode.symbolic_type(operand).dtype
                                               : layout_of(operand).dtype);
  };
  return table.numel() >= least_elements && !step.results.empty() &&
         std::ranges::any_of(step.operands.subspan(1), holds_indices) &&
         step.mode.visible_type(step.results.front()).numel().constant() <
             table.numel() / least_ratio;
}

}  // namespace

std::optional<std::size_t> PointerWatch::exposed_input(const Tape& tape, Ref tensor) {
  if (tensor >= 0) {
    return std::cmp_less(tensor, viewed_.size()) ? viewed_[tensor] : std::nullopt;
  }
  const std::size_t input = ~tensor;
  while (exposures_.size() <= input) {
    const std::size_t next = exposures_.size();
    exposures_.push_back(is_destination(tape, next)
                             ? Exposure::none
                             : exposure_of(layout_of(tape.arguments.tensors[next])));
    has_seen_exposure_ |= exposures_.back() != Exposure::none;
  }
  return exposures_[input] != Exposure::none ? std::optional(input) : std::nullopt;
}

bool PointerWatch::add(const Step& step) {
  const Tape& tape = step.tape;
  const std::size_t last = tape.steps.size() - 1;
  const std::span<const Word> refs = tape.operands_of(last);
  const auto input_of = [&](std::size_t operand) {
    return exposed_input(tape, static_cast<Ref>(refs[operand]));
  };
  const std::optional<std::size_t> first = refs.empty() ? std::nullopt : input_of(0);
  const bool writes = tape.op_of(last)->traits.writes;
  if (first && (step.is_view || writes)) {
    viewed_.resize(tape.before(last).results);
    viewed_.resize(tape.steps[last].results, first);
  }
  if (step.is_view && !writes) {
    return false;
  }

  bool must_run = first && writes;
  for (std::size_t operand = 0; operand < refs.size(); ++operand) {
    if (must_run && step.can_run_now) {
      break;
    }
    const std::optional<std::size_t> input = input_of(operand);
    // The user has promised that frozen tensors stay as they are.
    if (!input || !is_writable(*input) || (step.options.freeze && *input >= tape.own_tensors)) {
      continue;
    }
    Array elements = elements_of(step, step.operands[operand], *input);
    if (elements.device.is_gpu() || (step.can_run_now && picks_few(step, elements))) {
      must_run = true;
    } else {
      const std::uint64_t sum = checksum(elements, step.options.threads);
      reads_.push_back({std::move(elements), sum, last});
    }
  }
  return must_run;
}

void PointerWatch::check(int threads) const {
  for (const Read& read : reads_) {
    if (checksum(read.elements, threads) != read.checksum) {
      fail(Error::Kind::trace,
           "the function changed the memory of {} through a pointer after an op had used it, but "
           "compiled ops run only when the function returns; write it with frit's ops, or wrap "
           "that memory inside the function",
           to_string(read.elements.type()));
    }
  }
}

void PointerWatch::truncate(const Tape& tape) {
  const Extent kept = tape.before(tape.steps.size());
  viewed_.resize(std::min<std::size_t>(viewed_.size(), kept.results));
  exposures_.resize(std::min<std::size_t>(exposures_.size(), kept.inputs));
  std::erase_if(reads_, [&](const Read& read) { return read.step >= tape.steps.size(); });
}

void PointerWatch::clear() {
  viewed_.clear();
  exposures_.clear();
  has_seen_exposure_ = false;
  reads_.clear();
}

}  // namespace frit::frontend::live
