#pragma once

#include <span>
#include <vector>

#include "ir/sizes/guards.h"

namespace frit::ir {

/// The numbers of the symbols that the forms mention, once each and in ascending order.
std::vector<int> symbols_in(std::span<const SymInt> forms);
std::vector<int> symbols_in(const Guard& guard);

}  // namespace frit::ir
