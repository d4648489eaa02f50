#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace frit::frontend {

struct Variant;

/// One HTML file that explains all the variants of some functions, and needs no other.
std::string page_of(std::span<const std::vector<std::shared_ptr<const Variant>>> functions);

/// page.html with its style and scripts. The build generates it.
std::string_view page_template();

}  // namespace frit::frontend
