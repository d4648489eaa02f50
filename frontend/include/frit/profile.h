#pragma once

#include <frit/compare.h>
#include <frit/compile.h>

#include <cstdint>
#include <iosfwd>
#include <string>
#include <type_traits>
#include <vector>

namespace frit {

/// Where the time of a compiled call goes. Times are medians.
struct Profile {
  /// One kernel, matrix product, convolution, attention or sort.
  struct Step {
    /// Made of the user's ops, such as "linear, gelu".
    std::string name;
    /// The dtype and sizes of its largest result, such as "f32[2, 3]".
    std::string type;
    /// 0 on a GPU, where only whole calls are timed.
    double seconds = 0;
    /// What it reads and writes, with each element counted once.
    double bytes = 0;
    double flops = 0;
  };

  /// In the order in which they run.
  std::vector<Step> steps;
  /// Of a whole call.
  double seconds = 0;
  /// How many calls were timed.
  std::int64_t calls = 0;
};

/// Prints a table, with the slowest steps first.
std::ostream& operator<<(std::ostream& stream, const Profile& profile);

namespace detail {

Profile profile(const Function& function, const Body& body, const Leaves& arguments);
/// The same for a user's function, which may assign what it captured.
Profile profile_with_state(const Function& function, const Body& body, const Leaves& arguments);

}  // namespace detail

/// Times each step of the variant that a call would run, over a fifth of a second of calls. The
/// caller's tensors are left as they were. From then on, `dump("html")` shows the times.
template <class Result, class... Parameters>
Profile profile(const Compiled<Result(Parameters...)>& compiled,
                const std::remove_cvref_t<Parameters>&... arguments) {
  return detail::profile_with_state(detail::CompiledAccess::function(compiled),
                                    detail::CompiledAccess::body(compiled),
                                    detail::leaves_of(arguments...));
}

}  // namespace frit
