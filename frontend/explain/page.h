#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace frit::frontend {

struct Variant;
class VariantCache;

/// Work that a call did outside its compiled code.
struct Fallback {
  std::string name;
  /// The dtype and sizes of its largest result, such as "f32[2, 3]".
  std::string type;
  /// Why it was not compiled.
  std::string reason;
  std::string source;
  double seconds = 0;
  double bytes = 0;
};

/// One HTML file that explains all the variants of some functions, and needs no other.
std::string page_of(std::span<const std::vector<std::shared_ptr<const Variant>>> functions,
                    std::span<const Fallback> fallbacks = {});

/// One stage of the newest variant (see compile/dump.h) or, for "html", the page about all of them.
std::string dump_stage(const VariantCache& cache, std::string_view stage);

/// page.html with its style and scripts. The build generates it.
std::string_view page_template();

}  // namespace frit::frontend
