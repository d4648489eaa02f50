#pragma once

#include <functional>
#include <optional>
#include <type_traits>
#include <utility>

// The compiler runs on its callers' threads, whose stacks may be small, and whose floating-point
// modes would change the constants that it folds and parses.
namespace frit::ir {

/// Runs `work` on this thread, with at least 1 MiB of stack, and in the default floating-point
/// environment: rounding to nearest, with denormals and without traps. It leaves no flag raised.
void run_in_standard_environment(const std::function<void()>& work);

/// The same for work that has a result.
template <class Work>
std::invoke_result_t<Work> in_standard_environment(const Work& work) {
  std::optional<std::invoke_result_t<Work>> result;
  run_in_standard_environment([&] { result.emplace(work()); });
  return *std::move(result);
}

}  // namespace frit::ir
