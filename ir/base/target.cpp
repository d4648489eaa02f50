#include "ir/base/target.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <ranges>

#include "ir/base/fail.h"

namespace frit::ir {
namespace {

using Feature = Target::Feature;

// In the order of their enums.
constexpr std::array<std::string_view, 4> architecture_names{"x86_64", "aarch64", "cuda", "hip"};
constexpr std::array<std::string_view, 5> feature_names{"avx2", "avx512", "avx512_bf16",
                                                        "avx512_vnni", "avx_vnni"};

Feature feature_named(std::string_view name) {
  const auto* const found = std::ranges::find(feature_names, name);
  if (found == feature_names.end()) {
    fail(Error::Kind::argument, "a target has no feature '{}'; the choices are {}", name,
         fmt::join(feature_names, ", "));
  }
  return static_cast<Feature>(found - feature_names.begin());
}

Target base_named(std::string_view name) {
  if (name == "x86-64-v3") {
    return parse_target("x86_64,avx2");
  }
  if (name == "x86-64-v4") {
    return parse_target("x86_64,avx2,avx512,vector_bits=512,l2_kib=1024");
  }
  const auto* const found = std::ranges::find(architecture_names, name);
  if (found == architecture_names.end()) {
    fail(Error::Kind::argument,
         "a target has no architecture '{}'; the choices are host, x86-64-v3, x86-64-v4, {}", name,
         fmt::join(architecture_names, ", "));
  }
  Target target{static_cast<Target::Architecture>(found - architecture_names.begin())};
  if (target.architecture == Target::Architecture::aarch64) {
    target.vector_bytes = 16;
  }
  return target;
}

void set_number(Target& target, std::string_view name, std::string_view digits) {
  int value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
  if (error != std::errc() || end != digits.end() || value <= 0) {
    fail(Error::Kind::argument, "a target's {} must be a positive integer, got '{}'", name, digits);
  }
  if (name == "vector_bits") {
    if (value != 128 && value != 256 && value != 512) {
      fail(Error::Kind::argument, "a target's vector_bits must be 128, 256 or 512, got {}", value);
    }
    target.vector_bytes = value / 8;
  } else if (name == "warp_lanes") {
    target.warp_lanes = value;
  } else if (name == "l1_kib") {
    target.l1_bytes = std::int64_t{value} << 10;
  } else if (name == "l2_kib") {
    target.l2_bytes = std::int64_t{value} << 10;
  } else if (name == "llc_kib") {
    target.last_level_cache_bytes = std::int64_t{value} << 10;
  } else {
    fail(Error::Kind::argument, "a target has no setting '{}'", name);
  }
}

}  // namespace

std::string to_string(const Target& target) {
  std::string text(architecture_names.at(static_cast<std::size_t>(target.architecture)));
  for (std::size_t number = 0; number < feature_names.size(); ++number) {
    if (target.has(static_cast<Feature>(number))) {
      text += fmt::format(",{}", feature_names[number]);
    }
  }
  text += fmt::format(",vector_bits={}", 8 * target.vector_bytes);
  if (!target.is_cpu()) {
    return text + fmt::format(",warp_lanes={}{}", target.warp_lanes,
                              target.is_deterministic ? ",deterministic" : "");
  }
  return text + fmt::format(",l1_kib={},l2_kib={},llc_kib={}", target.l1_bytes >> 10,
                            target.l2_bytes >> 10, target.last_level_cache_bytes >> 10);
}

Target parse_target(std::string_view text, const Target& host) {
  const std::string_view base = text.substr(0, text.find(','));
  Target target = base == "host" ? host : base_named(base);
  for (const auto part : std::views::split(text, ',') | std::views::drop(1)) {
    const std::string_view word(part.begin(), part.end());
    if (const std::size_t equals = word.find('='); equals != std::string_view::npos) {
      set_number(target, word.substr(0, equals), word.substr(equals + 1));
    } else if (word == "deterministic") {
      target.is_deterministic = true;
    } else {
      const bool removes = word.starts_with('-');
      target.set(feature_named(word.substr(removes ? 1 : 0)), !removes);
    }
  }
  return target;
}

}  // namespace frit::ir
