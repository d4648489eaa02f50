#pragma once

#include <frit/compile.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <shared_mutex>
#include <span>
#include <string>
#include <vector>

#include "frontend/compile/variant.h"
#include "runtime/core/fork.h"

namespace frit::frontend {

/// What a binding may set beyond the public options.
struct CacheSettings {
  /// Positions of integer arguments that are symbolic from the first compile on.
  std::vector<std::size_t> dynamic_scalars = {};
  /// By default, warnings go to the standard error stream.
  std::function<void(const std::string& message)> warn = {};
  /// Ascending positions of tensor arguments that are frozen, as captured ones can be.
  std::vector<std::size_t> parameters = {};
};

/// What a binding may set and learn in one call.
struct CallDetails {
  /// Overrides `Options::threads`.
  std::optional<int> threads = {};
  /// The call sets this to the variant that served it, if one did.
  std::shared_ptr<const Variant> variant = {};
};

/// The variants that accepted the arguments of one call, but had a guard that failed on its data.
class Misses {
 public:
  /// Raises the error if no other variant can take over. No input has been written yet.
  void add(const Variant& variant, const runtime::SizeGuardError& error);
  /// For what only looks at a call: runs the variant, if that has no effects, and adds it if a
  /// guard fails. Otherwise `symbols` gets the sizes that depend on data, or their examples.
  bool passes(const Variant& variant, const detail::Leaves& arguments, Symbols& symbols);

  [[nodiscard]] bool has(const Variant& variant) const;
  /// Why the last one failed. Empty if there is none.
  [[nodiscard]] const std::string& reason() const { return reason_; }

 private:
  std::vector<const Variant*> variants_;
  std::string reason_;
};

/// The variants of one compiled function. `Compiled` adds only the typed C++ signature to this.
class VariantCache {
 public:
  struct Match {
    std::shared_ptr<const Variant> variant;
    Symbols symbols;
  };

  /// Oldest first.
  using Variants = std::span<const std::shared_ptr<const Variant>>;

  explicit VariantCache(Options options, CacheSettings settings = {});

  /// Sets `CacheSettings::dynamic_scalars`. No other thread may be using the cache yet.
  void mark_dynamic_scalars(std::vector<std::size_t> positions) {
    settings_.dynamic_scalars = std::move(positions);
  }

  /// The last `destinations` tensors of the arguments are there only for the body to write.
  detail::Leaves call(const detail::Body& body, const detail::Leaves& arguments,
                      std::size_t destinations = 0, CallDetails* details = nullptr);
  /// The variant that a call would run, compiled now if need be. Raises past `max_variants`.
  Match prepare(const detail::Body& body, const detail::Leaves& arguments);

  // The steps of `call`, for a binding that chooses among the variants by itself.

  /// The variant is null past `max_variants`.
  Match find_or_compile(const detail::Body& body, const detail::Leaves& arguments,
                        std::size_t destinations = 0, const Misses& misses = {});
  /// Compiles one more variant. The state that the body adds is appended to `arguments`.
  Match compile(const StatefulBody& body, detail::Leaves& arguments, std::string reason);
  /// Adds and returns the variant that `make` gives, if any. No other is added meanwhile.
  std::shared_ptr<const Variant> extend(
      const std::function<std::optional<Variant>(Variants earlier)>& make);
  /// Shows the variants to `look`, which must be quick and must not use the cache.
  template <class Look>
  auto inspect(const Look& look) const {
    const std::shared_lock lock(mutex_);
    return look(Variants(variants_));
  }
  detail::Leaves run(const Match& match, const detail::Leaves& arguments, int threads);
  /// Counts a call that needs a variant past `max_variants`, and warns once or raises.
  void note_limit(const std::function<std::string()>& reason);
  [[nodiscard]] std::string limit_message(const std::string& reason) const;

  /// Raises if nothing has been compiled.
  [[nodiscard]] std::shared_ptr<const Variant> newest() const;
  /// Oldest first.
  [[nodiscard]] std::vector<std::shared_ptr<const Variant>> variants() const;
  [[nodiscard]] Stats stats() const;
  [[nodiscard]] const Options& options() const { return options_; }
  void reset();

 private:
  /// The oldest variant that accepts the arguments. If there is none, the match's variant is null
  /// and `is_full` says whether the cache has reached `max_variants`.
  Match find(const detail::Leaves& arguments, const Misses& misses, bool& is_full) const;
  detail::Leaves run_overlapping(const Match& match, const Inputs& inputs, int threads);
  /// Needs `compile_mutex_`.
  Match add_variant(const StatefulBody& body, detail::Leaves& arguments, std::size_t destinations,
                    std::string reason);
  [[nodiscard]] std::string why_not_newest(const detail::Leaves& arguments,
                                           const Misses& misses) const;
  /// Needs `compile_mutex_`.
  void publish(std::shared_ptr<const Variant> variant);

  const Options options_;
  CacheSettings settings_;
  /// Held for a whole compile. Calls that find a variant never take it.
  runtime::ForkSafeMutex compile_mutex_;
  /// Guards the member below. It is exclusive only for as long as it takes to change that,
  /// which is done under `compile_mutex_` too.
  mutable runtime::ForkSafeMutex mutex_;
  std::vector<std::shared_ptr<const Variant>> variants_;
  std::atomic<std::int64_t> eager_calls_ = 0;
  std::atomic<bool> has_warned_ = false;
};

/// While one lives, it is told of each compiled call on this thread, just before the call runs.
class CallObserver {
 public:
  CallObserver();
  virtual ~CallObserver();
  CallObserver(const CallObserver&) = delete;
  CallObserver& operator=(const CallObserver&) = delete;

  /// The innermost on this thread, or null.
  static CallObserver* current();

  virtual void before_call(const VariantCache& cache, const VariantCache::Match& match,
                           const detail::Leaves& arguments, int threads) = 0;

 private:
  CallObserver* outer_;
};

std::vector<const Signature*> signatures_of(VariantCache::Variants variants);

}  // namespace frit::frontend
