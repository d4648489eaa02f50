#pragma once

#include <cstdint>
#include <string_view>

// The modes of the ops that read a tensor between its elements.
namespace frit::ir {

enum class Sampling : std::uint8_t { nearest, nearest_exact, linear, cubic, area };
/// What a point outside the input reads.
enum class Outside : std::uint8_t { zeros, border, reflection };

/// These raise on an unknown name.
Sampling parse_sampling(std::string_view mode);
Outside parse_outside(std::string_view padding_mode);

/// The slope of the cubic kernel at distance 1.
inline constexpr double cubic_slope = -0.75;

}  // namespace frit::ir
