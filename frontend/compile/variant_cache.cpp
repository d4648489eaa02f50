#include "frontend/compile/variant_cache.h"

#include <algorithm>
#include <cstdio>
#include <mutex>
#include <shared_mutex>
#include <utility>

#include "frontend/compile/overlaps.h"
#include "frontend/dispatch/devices.h"
#include "frontend/dispatch/mode.h"
#include "frontend/trace/control_flow.h"
#include "ir/base/fail.h"
#include "runtime/core/cursor.h"

namespace frit::frontend {
namespace {

using detail::Body;
using detail::Leaves;

/// The launches and library calls of a call with the sizes that the variant was compiled for.
int count_kernels(const Variant& variant) {
  std::vector<std::int64_t> examples;
  std::ranges::transform(variant.traced.symbols, std::back_inserter(examples),
                         &ir::SavedSymbol::example);
  return static_cast<int>(runtime::reachable_leaves(variant.program().steps, examples).size());
}

void add_time(Stats& stats, const Stats::Phase& phase) {
  const auto same = std::ranges::find(stats.phases, phase.name, &Stats::Phase::name);
  if (same == stats.phases.end()) {
    stats.phases.push_back(phase);
  } else {
    same->seconds += phase.seconds;
  }
  stats.compile_seconds += phase.seconds;
}

CallObserver*& innermost_observer() {
  thread_local CallObserver* observer = nullptr;
  return observer;
}

}  // namespace

CallObserver::CallObserver() : outer_(std::exchange(innermost_observer(), this)) {}

CallObserver::~CallObserver() {
  innermost_observer() = outer_;
}

CallObserver* CallObserver::current() {
  return innermost_observer();
}

std::vector<const Signature*> signatures_of(VariantCache::Variants variants) {
  std::vector<const Signature*> signatures;
  signatures.reserve(variants.size());
  for (const auto& variant : variants) {
    signatures.push_back(&variant->signature);
  }
  return signatures;
}

void Misses::add(const Variant& variant, const runtime::SizeGuardError& error) {
  // Drawing again until the guards hold would change the distribution.
  if (variant.draws()) {
    fail(error.kind(),
         "{}. The function draws random numbers, so the call cannot start again with another "
         "variant; use frit's cond or where in place of the branch",
         error.what());
  }
  variants_.push_back(&variant);
  reason_ = error.what();
}

bool Misses::passes(const Variant& variant, const Leaves& arguments, Symbols& symbols) {
  for (const int symbol : variant.bound_symbols) {
    symbols[symbol] = variant.traced.symbols[symbol].example;
  }
  if (variant.bound_symbols.empty() || !variant.written_inputs.empty() || variant.draws()) {
    return true;
  }
  try {
    static_cast<void>(variant.run(variant.inputs_for(arguments), symbols, 0, {}, &symbols));
  } catch (const runtime::SizeGuardError& error) {
    add(variant, error);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // An argument has no values, or the call has an error that is for a real call to raise.
  }
  return !has(variant);
}

bool Misses::has(const Variant& variant) const {
  return std::ranges::find(variants_, &variant) != variants_.end();
}

VariantCache::VariantCache(Options options, CacheSettings settings)
    : options_(std::move(options)), settings_(std::move(settings)) {
  if (options_.threads < 0) {
    fail(Error::Kind::argument, "threads cannot be negative, got {}", options_.threads);
  }
  if (options_.max_variants < 1) {
    fail(Error::Kind::argument, "max_variants must be at least 1, got {}", options_.max_variants);
  }
}

Leaves VariantCache::call(const Body& body, const Leaves& arguments, std::size_t destinations,
                          CallDetails* details) {
  if (inlines_calls()) {
    const DefaultDevice scope(device_of(arguments));
    return body(arguments);
  }
  for (Misses misses;;) {
    const Match match = find_or_compile(body, arguments, destinations, misses);
    if (match.variant == nullptr) {
      note_limit([&] { return why_not_newest(arguments, misses); });
      const DefaultDevice scope(device_of(arguments));
      return body(arguments);
    }
    int threads = options_.threads;
    if (details != nullptr) {
      threads = details->threads.value_or(threads);
      details->variant = match.variant;
    }
    try {
      return run(match, arguments, threads);
    } catch (const runtime::SizeGuardError& error) {
      misses.add(*match.variant, error);
    }
  }
}

Leaves VariantCache::run(const Match& match, const Leaves& arguments, int threads) {
  const auto& [variant, symbols] = match;
  const Inputs inputs = variant->inputs_for(arguments);
  const bool is_isolated = variant->writes_are_isolated(inputs);
  if (CallObserver* observer = CallObserver::current(); observer != nullptr && is_isolated) {
    observer->before_call(*this, match, arguments, threads);
  }
  Leaves results = is_isolated ? variant->run(inputs, symbols, threads)
                               : run_overlapping(match, inputs, threads);
  if (variant->skipped_flow_keys > 0) {
    skip_flow_keys(variant->skipped_flow_keys);
  }
  return results;
}

Leaves VariantCache::run_overlapping(const Match& match, const Inputs& inputs, int threads) {
  const auto& [variant, symbols] = match;
  for (const auto& [written, other] : inputs_kept_apart(variant->traced.graph)) {
    if (may_overlap(*inputs.arrays[written], *inputs.arrays[other])) {
      fail(Error::Kind::unsupported,
           "a loop or a branch writes '{}' and also uses '{}', which shares its memory; clone one",
           variant->input_name(written), variant->input_name(other));
    }
  }
  // A merged variant would not check the guards on sizes that depend on data.
  const std::optional<MergedCall> merged =
      variant->bound_symbols.empty() ? merge_overlaps(*variant, inputs, symbols) : std::nullopt;
  if (!merged) {
    ++eager_calls_;
    return variant->run_eagerly(inputs, symbols);
  }
  return results_of(*variant, inputs, symbols,
                    variant->merged->run(merged->match, merged->arguments, threads));
}

void VariantCache::note_limit(const std::function<std::string()>& reason) {
  if (options_.raise_at_max_variants) {
    throw Error(Error::Kind::resource, limit_message(reason()));
  }
  if (!has_warned_.exchange(true)) {
    const std::string message = limit_message(reason()) + ". Such calls run eagerly.";
    settings_.warn ? settings_.warn(message) : fmt::print(stderr, "frit: warning: {}\n", message);
  }
  ++eager_calls_;
}

VariantCache::Match VariantCache::prepare(const Body& body, const Leaves& arguments) {
  refuse_in_trace("prepare or compare");
  for (Misses misses;;) {
    Match match = find_or_compile(body, arguments, 0, misses);
    if (match.variant == nullptr) {
      throw Error(Error::Kind::resource, limit_message(why_not_newest(arguments, misses)));
    }
    if (misses.passes(*match.variant, arguments, match.symbols)) {
      return match;
    }
  }
}

VariantCache::Match VariantCache::find(const Leaves& arguments, const Misses& misses,
                                       bool& is_full) const {
  Match match;
  const std::shared_lock lock(mutex_);
  // Oldest first, because those know the most about their sizes.
  for (const auto& variant : variants_) {
    if (variant->accepts(arguments, match.symbols) && !misses.has(*variant)) {
      match.variant = variant;
      break;
    }
  }
  is_full = std::ssize(variants_) >= options_.max_variants;
  return match;
}

VariantCache::Match VariantCache::find_or_compile(const Body& body, const Leaves& arguments,
                                                  std::size_t destinations, const Misses& misses) {
  bool is_full = false;
  Match match = find(arguments, misses, is_full);
  if (match.variant != nullptr || is_full) {
    return match;
  }
  const std::lock_guard compiling(compile_mutex_);
  // Another thread may have compiled it while this one waited.
  match = find(arguments, misses, is_full);
  if (match.variant != nullptr || is_full) {
    return match;
  }
  Leaves examples = arguments;
  return add_variant(without_state(body), examples, destinations,
                     why_not_newest(arguments, misses));
}

VariantCache::Match VariantCache::compile(const StatefulBody& body, Leaves& arguments,
                                          std::string reason) {
  refuse_in_trace("prepare or compare");
  const std::lock_guard compiling(compile_mutex_);
  return add_variant(body, arguments, 0, std::move(reason));
}

VariantCache::Match VariantCache::add_variant(const StatefulBody& body, Leaves& arguments,
                                              std::size_t destinations, std::string reason) {
  const std::vector<const Signature*> earlier = signatures_of(variants_);
  const auto variant = std::make_shared<Variant>(compile_variant(
      body, arguments,
      {options_, settings_.dynamic_scalars, earlier, destinations, settings_.parameters}));
  variant->recompile_reason = std::move(reason);
  Match match{variant};
  ensure(match.variant->accepts(arguments, match.symbols), "a variant accepts its own example");
  publish(variant);
  return match;
}

std::shared_ptr<const Variant> VariantCache::extend(
    const std::function<std::optional<Variant>(Variants earlier)>& make) {
  const std::lock_guard compiling(compile_mutex_);
  std::optional<Variant> made = make(variants_);
  if (!made) {
    return nullptr;
  }
  publish(std::make_shared<Variant>(*std::move(made)));
  return variants_.back();
}

void VariantCache::publish(std::shared_ptr<const Variant> variant) {
  const runtime::ForkDelay delay;
  const std::lock_guard lock(mutex_);
  variants_.push_back(std::move(variant));
}

std::string VariantCache::why_not_newest(const Leaves& arguments, const Misses& misses) const {
  std::shared_lock lock(mutex_);
  if (variants_.empty()) {
    return {};
  }
  const std::shared_ptr<const Variant> variant = variants_.back();
  lock.unlock();

  std::string reason;
  Symbols symbols;
  return variant->accepts(arguments, symbols, &reason) ? misses.reason() : reason;
}

std::string VariantCache::limit_message(const std::string& reason) const {
  return fmt::format("a compiled function has reached max_variants ({}) and needs another: {}",
                     options_.max_variants, reason);
}

std::shared_ptr<const Variant> VariantCache::newest() const {
  const std::shared_lock lock(mutex_);
  if (variants_.empty()) {
    fail(Error::Kind::argument,
         "nothing has been compiled yet: call or prepare the function first");
  }
  return variants_.back();
}

std::vector<std::shared_ptr<const Variant>> VariantCache::variants() const {
  const std::shared_lock lock(mutex_);
  return variants_;
}

Stats VariantCache::stats() const {
  const std::shared_lock lock(mutex_);
  Stats stats{.eager_calls = eager_calls_};
  for (const auto& variant : variants_) {
    ++stats.compiles;
    stats.recompile_reason = variant->recompile_reason;
    stats.kernels = count_kernels(*variant);
    for (const Stats::Phase& phase : variant->phases) {
      add_time(stats, phase);
    }
    const Stats merged = variant->merged->stats();
    stats.compiles += merged.compiles;
    for (const Stats::Phase& phase : merged.phases) {
      add_time(stats, phase);
    }
  }
  return stats;
}

void VariantCache::reset() {
  refuse_in_trace("reset");
  // Declared first, so that the deleters of captured tensors run with no lock held.
  std::vector<std::shared_ptr<const Variant>> dropped;
  const std::lock_guard compiling(compile_mutex_);
  const runtime::ForkDelay delay;
  const std::lock_guard lock(mutex_);
  dropped.swap(variants_);
  eager_calls_ = 0;
  has_warned_ = false;
}

}  // namespace frit::frontend
