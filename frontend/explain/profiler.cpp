#include "frontend/explain/profiler.h"

#include <fmt/core.h>
#include <frit/gpu.h>

#include <algorithm>
#include <chrono>
#include <numeric>
#include <ostream>
#include <utility>

#include "frontend/compare/compare.h"
#include "frontend/compile/overlaps.h"
#include "frontend/dispatch/access.h"
#include "frontend/dispatch/devices.h"
#include "frontend/dispatch/sandbox.h"
#include "ir/base/fail.h"
#include "runtime/core/cursor.h"

namespace frit::frontend {
namespace {

using Clock = std::chrono::steady_clock;
using runtime::Array;

constexpr double seconds_for_a_function = 0.2;
constexpr double seconds_for_a_region = 0.05;
constexpr std::size_t fewest_calls = 5;
constexpr std::size_t most_calls = 1000;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

double median_of(std::vector<double> values) {
  const auto middle = values.begin() + (std::ssize(values) / 2);
  std::ranges::nth_element(values, middle);
  return *middle;
}

/// Runs on fresh copies of what the call writes, so that every call does the same.
double time_call(const VariantCache::Match& match, const detail::Leaves& arguments, int threads,
                 std::span<double> step_seconds) {
  const Variant& variant = *match.variant;
  Sandbox generator({}, {}, PrivateGenerator(), Sandbox::Place::same_device);
  const Sandbox::Entered entered(generator);
  Inputs inputs = variant.inputs_for(arguments);
  std::vector<Array> written;
  written.reserve(variant.written_inputs.size());
  for (const std::size_t input : variant.written_inputs) {
    written.push_back(*inputs.arrays[input]);
  }
  const Sandbox copies(written, {}, PrivateGenerator(), Sandbox::Place::same_device);
  for (std::size_t index = 0; index < written.size(); ++index) {
    written[index] = copies.relocated(written[index]);
    inputs.arrays[variant.written_inputs[index]] = &written[index];
  }

  synchronize(variant.device);
  const Clock::time_point start = Clock::now();
  const detail::Leaves results = variant.run(inputs, match.symbols, threads, step_seconds);
  synchronize(variant.device);
  return seconds_since(start);
}

Timings time_calls(const VariantCache::Match& match, const detail::Leaves& arguments, int threads,
                   double seconds) {
  const Variant& variant = *match.variant;
  std::vector<double> latest(
      variant.device.is_gpu()
          ? 0
          : runtime::reachable_leaves(variant.program().steps, match.symbols).size());
  // The first call faults pages in, and computes what is frozen.
  time_call(match, arguments, threads, latest);

  std::vector<double> calls;
  std::vector<std::vector<double>> steps(latest.size());
  const Clock::time_point start = Clock::now();
  while (calls.size() < fewest_calls ||
         (calls.size() < most_calls && seconds_since(start) < seconds)) {
    calls.push_back(time_call(match, arguments, threads, latest));
    for (std::size_t step = 0; step < steps.size(); ++step) {
      steps[step].push_back(latest[step]);
    }
  }
  std::ranges::transform(steps, latest.begin(), median_of);
  return {
      {match.symbols.begin(), match.symbols.end()}, latest, median_of(calls), std::ssize(calls)};
}

Profile profile_match(const VariantCache::Match& match, const detail::Leaves& arguments,
                      int threads, double seconds) {
  Timings timings = time_calls(match, arguments, threads, seconds);
  const Explanation explanation = explain(*match.variant, timings.symbols);
  const std::vector<double> step_seconds = seconds_of(explanation, timings);
  Profile profile{.seconds = timings.seconds, .calls = timings.calls};
  std::span<const double> leaf_seconds = timings.step_seconds;
  // A GPU's steps have no times.
  const auto take_seconds = [&leaf_seconds](std::size_t leaves) {
    const auto own = leaf_seconds.first(std::min(leaves, leaf_seconds.size()));
    leaf_seconds = leaf_seconds.subspan(own.size());
    return std::reduce(own.begin(), own.end());
  };
  for (std::size_t index = 0; index < step_seconds.size(); ++index) {
    const Explanation::Step& step = explanation.steps[index];
    if (step.parts.empty()) {
      take_seconds(ir::count_leaves(step.launches));
      profile.steps.push_back({step.name, step.type, step_seconds[index], step.bytes, step.flops});
    }
    for (const Explanation::Part& part : step.parts) {
      profile.steps.push_back({fmt::format("{} (in a {})", part.name, step.kind), part.type,
                               take_seconds(part.leaf_count)});
    }
  }
  match.variant->last_timings->set(std::move(timings));
  return profile;
}

Profile::Step step_of(const Fallback& fallback) {
  return {fmt::format("{} (falls back: {})", fallback.name, fallback.reason), fallback.type,
          fallback.seconds, fallback.bytes};
}

/// Times a whole call that runs op by op. It is slow, so one call is enough.
Profile profile_eager_call(const std::function<detail::Leaves()>& run,
                           const detail::Leaves& arguments, std::string reason) {
  std::vector<Array> arrays(arguments.tensors.size());
  std::ranges::transform(arguments.tensors, arrays.begin(),
                         [](const Tensor& tensor) { return array_of(tensor); });
  Sandbox copies(arrays, {}, PrivateGenerator());
  const Sandbox::Entered entered(copies);
  const DefaultDevice scope(device_of(arguments));
  const Clock::time_point start = Clock::now();
  const detail::Leaves results = run();
  const Fallback fallback{
      .name = "the whole function, eagerly",
      .type = results.tensors.empty() ? "" : to_string(array_of(results.tensors.front()).type()),
      .reason = std::move(reason),
      .seconds = seconds_since(start)};
  if (Profiler* profiler = Profiler::current()) {
    profiler->add_fallback(fallback, 1);
  }
  return {{step_of(fallback)}, fallback.seconds, 1};
}

/// The inputs of a call that is not made, and so must not advance the generator.
Inputs trial_inputs(const Variant& variant, const detail::Leaves& arguments) {
  Sandbox generator({}, {}, PrivateGenerator(), Sandbox::Place::same_device);
  const Sandbox::Entered entered(generator);
  return variant.inputs_for(arguments);
}

}  // namespace

std::vector<double> seconds_of(const Explanation& explanation, const Timings& timings) {
  const std::vector<Explanation::Step>& steps = explanation.steps;
  std::vector<double> seconds(steps.size());
  if (timings.step_seconds.empty()) {
    return seconds;
  }
  auto launch_seconds = timings.step_seconds.begin();
  for (std::size_t first = 0, end = 0; first < steps.size(); first = end) {
    double flops = 0;
    double together = 0;
    do {
      flops += steps[end].flops;
      for (std::size_t launch = 0; launch < ir::count_leaves(steps[end].launches); ++launch) {
        together += *launch_seconds++;
      }
      ++end;
    } while (end < steps.size() && ir::joins_previous(steps[end].launches.front()));
    for (std::size_t step = first; step < end; ++step) {
      const double share =
          flops > 0 ? steps[step].flops / flops : 1 / static_cast<double>(end - first);
      seconds[step] = share * together;
    }
  }
  return seconds;
}

Profile profile_call(VariantCache& cache, const detail::Body& body,
                     const detail::Leaves& arguments) {
  if (is_tracing()) {
    fail(Error::Kind::trace, "cannot profile while a function is traced");
  }
  const VariantCache::Match match = match_for_call(cache, body, arguments);
  return match.variant == nullptr ? profile_body(body, arguments)
                                  : profile_call(match, arguments, cache.options().threads);
}

Profile profile_body(const detail::Body& body, const detail::Leaves& arguments) {
  return profile_eager_call([&] { return body(arguments); }, arguments,
                            "it needs more than max_variants");
}

Profile profile_call(const VariantCache::Match& match, const detail::Leaves& arguments,
                     int threads) {
  const Variant& variant = *match.variant;
  const Inputs inputs = trial_inputs(variant, arguments);
  if (variant.writes_are_isolated(inputs)) {
    return profile_match(match, arguments, threads, seconds_for_a_function);
  }
  if (const auto merged = merge_overlaps(variant, inputs, match.symbols)) {
    return profile_match(merged->match, merged->arguments, threads, seconds_for_a_function);
  }
  return profile_eager_call(
      [&] { return variant.run_eagerly(variant.inputs_for(arguments), match.symbols); }, arguments,
      "a written input overlaps another");
}

void Profiler::before_call(const VariantCache& cache, const VariantCache::Match& match,
                           const detail::Leaves& arguments, int threads) {
  const auto is_same = [&](const Known& each) {
    return each.match.variant == match.variant &&
           std::ranges::equal(each.match.symbols, match.symbols);
  };
  auto known = std::ranges::find_if(known_, is_same);
  if (known == known_.end()) {
    known = known_.insert(known,
                          {match, profile_match(match, arguments, threads, seconds_for_a_region)});
    // Another thread may have reset the cache.
    auto variants = cache.variants();
    variants = variants.empty() ? decltype(variants){match.variant} : variants;
    const auto function = std::ranges::find_if(
        functions_, [&](const auto& each) { return each.front() == variants.front(); });
    (function == functions_.end() ? functions_.emplace_back() : *function) = std::move(variants);
  }
  const Profile& own = known->profile;
  total_.steps.insert(total_.steps.end(), own.steps.begin(), own.steps.end());
  total_.seconds += own.seconds;
  total_.calls = total_.calls == 0 ? own.calls : std::min(total_.calls, own.calls);
}

void Profiler::add_fallback(Fallback fallback, std::int64_t calls) {
  total_.steps.push_back(step_of(fallback));
  total_.seconds += fallback.seconds;
  total_.calls = total_.calls == 0 ? calls : std::min(total_.calls, calls);
  fallbacks_.push_back(std::move(fallback));
}

}  // namespace frit::frontend

namespace frit {
namespace {

std::string time_text(double seconds) {
  return seconds < 1e-3 ? fmt::format("{:.2f} us", 1e6 * seconds)
                        : fmt::format("{:.3f} ms", 1e3 * seconds);
}

/// A dash if either is 0.
std::string ratio_text(double amount, double divisor) {
  return amount > 0 && divisor > 0 ? fmt::format("{:.1f}", amount / divisor) : "-";
}

}  // namespace

Profile detail::profile(const Function& function, const Body& body, const Leaves& arguments) {
  return frontend::profile_call(function.cache(), body, arguments);
}

std::ostream& operator<<(std::ostream& stream, const Profile& profile) {
  const std::vector<Profile::Step>& steps = profile.steps;
  std::vector<std::size_t> order(steps.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{},
                           [&](std::size_t at) { return steps[at].seconds; });
  double total = 0;
  std::size_t type_width = std::string_view("result").size();
  for (const Profile::Step& step : steps) {
    total += step.seconds;
    type_width = std::max(type_width, step.type.size());
  }

  constexpr std::string_view row = "{:>4}  {:>10}  {:>5}  {:>7}  {:>7}  {:<{}}  {}\n";
  stream << fmt::format(row, "step", "time", "%", "GB/s", "GFLOP/s", "result", type_width, "ops");
  for (const std::size_t at : order) {
    const Profile::Step& step = steps[at];
    stream << fmt::format(
        row, at, step.seconds > 0 ? time_text(step.seconds) : "-",
        ratio_text(100 * step.seconds, total), ratio_text(step.bytes, 1e9 * step.seconds),
        ratio_text(step.flops, 1e9 * step.seconds), step.type, type_width, step.name);
  }
  return stream << fmt::format("{:>4}  {:>10}  (medians of {} calls)\n", "call",
                               time_text(profile.seconds), profile.calls);
}

}  // namespace frit
