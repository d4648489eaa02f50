#pragma once

#include <cstddef>
#include <functional>

namespace frit::ir {

/// Combines the standard hashes of the values, for use in hash tables.
template <class... Values>
std::size_t hash_of(const Values&... values) {
  std::size_t hash = 0;
  const auto mix = [&hash](std::size_t part) {
    hash = (hash ^ part) * 0x9e3779b97f4a7c15U;
    hash ^= hash >> 29U;
  };
  (mix(std::hash<Values>{}(values) + 1), ...);
  return hash;
}

}  // namespace frit::ir
