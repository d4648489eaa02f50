#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "ir/sizes/guards.h"
#include "ir/sizes/sym_int.h"

// Sizes and guards as graph files spell them. The grammar is a subset of Python's and is frozen,
// whereas SymInt's normal form and its `to_string` are free to change.
namespace frit::ir {

/// Multiplying out can make a short text exponentially large.
inline constexpr std::size_t max_spelled_factors = 4096;

using SymbolNames = std::map<std::string, SymInt, std::less<>>;

/// Symbol `n` is spelled "sn".
std::string spell(const SymInt& size);
std::string spell(const Guard& guard);

SymInt parse_size(std::string_view text, const SymbolNames& symbols);
Guard parse_guard(std::string_view text, const SymbolNames& symbols);

/// Whether the grammar can refer to a symbol by this name.
bool is_symbol_name(std::string_view name);

}  // namespace frit::ir
