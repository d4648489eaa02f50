#pragma once

#include <frit/profile.h>

#include <memory>
#include <string>
#include <vector>

#include "frontend/compile/timings.h"
#include "frontend/compile/variant_cache.h"
#include "frontend/explain/explanation.h"
#include "frontend/explain/page.h"

namespace frit::frontend {

/// The time of each of the explanation's steps. Joined matmuls share theirs by their operations.
std::vector<double> seconds_of(const Explanation& explanation, const Timings& timings);

/// Times the variant that a call would run, with no lasting effect but on its `last_timings`. A
/// call that would run eagerly is one step, which the current profiler also gets as a fallback.
Profile profile_call(VariantCache& cache, const detail::Body& body,
                     const detail::Leaves& arguments);
/// The same for a call that is past `max_variants`, and so runs the body.
Profile profile_body(const detail::Body& body, const detail::Leaves& arguments);
/// The same for a variant that the caller has found.
Profile profile_call(const VariantCache::Match& match, const detail::Leaves& arguments,
                     int threads);

/// While this lives, each compiled call on this thread is profiled just before it runs. That
/// reaches the functions which the caller cannot name, such as the regions of a PyTorch model.
class Profiler final : public CallObserver {
 public:
  /// This thread's innermost observer if that is a profiler, and otherwise null.
  static Profiler* current() { return dynamic_cast<Profiler*>(CallObserver::current()); }

  void before_call(const VariantCache& cache, const VariantCache::Match& match,
                   const detail::Leaves& arguments, int threads) override;
  /// Adds the fallback as a step. Its time was measured over `calls` calls.
  void add_fallback(Fallback fallback, std::int64_t calls);

  /// The steps of all the calls, one after another.
  [[nodiscard]] const Profile& profile() const { return total_; }
  /// The variants of each function, in the order of their first calls.
  [[nodiscard]] const auto& functions() const { return functions_; }
  [[nodiscard]] const std::vector<Fallback>& fallbacks() const { return fallbacks_; }

 private:
  struct Known {
    VariantCache::Match match;
    Profile profile;
  };

  std::vector<std::vector<std::shared_ptr<const Variant>>> functions_;
  std::vector<Known> known_;
  std::vector<Fallback> fallbacks_;
  Profile total_;
};

}  // namespace frit::frontend
