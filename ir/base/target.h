#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace frit::ir {

/// The machine that code is made for. It is a value, and need not describe the machine that
/// compiles.
struct Target {
  enum class Architecture : std::uint8_t { x86_64, aarch64, cuda, hip };
  /// Instructions that change which kernels are chosen.
  enum class Feature : std::uint8_t {
    avx2,
    avx512,       ///< The F, VL, BW and DQ subsets.
    avx512_bf16,  ///< Dot products of bf16 pairs.
    avx512_vnni,  ///< Dot products of four bytes.
    avx_vnni,     ///< The same, in vectors of 256 bits.
  };

  Architecture architecture = Architecture::x86_64;
  /// One bit for each Feature.
  std::uint32_t features = 0;
  /// On a GPU, this is the widest load of one thread.
  int vector_bytes = 32;
  /// The threads in a GPU's warp.
  int warp_lanes = 1;
  /// The caches that one core of a CPU sees.
  std::int64_t l1_bytes = std::int64_t{32} << 10;
  std::int64_t l2_bytes = std::int64_t{512} << 10;
  std::int64_t last_level_cache_bytes = std::int64_t{32} << 20;

  /// Whether a GPU must give the same bits in every run, as a CPU always does.
  bool is_deterministic = false;
  /// On a GPU, attention's scores and a convolution's windows are computed in blocks of this size.
  std::int64_t block_bytes = std::int64_t{256} << 20;

  bool operator==(const Target&) const = default;

  [[nodiscard]] bool is_cpu() const { return architecture <= Architecture::aarch64; }
  [[nodiscard]] bool has(Feature feature) const { return (features & bit_of(feature)) != 0; }
  void set(Feature feature, bool is_present = true) {
    features = is_present ? features | bit_of(feature) : features & ~bit_of(feature);
  }

  [[nodiscard]] int vector_registers() const {
    return architecture == Architecture::x86_64 && vector_bytes < 64 ? 16 : 32;
  }
  /// How many columns of a matmul's right operand are packed side by side. With six rows, their
  /// accumulators take three quarters of the registers.
  [[nodiscard]] int panel_columns(int element_bytes) const {
    return vector_registers() / 8 * vector_bytes / element_bytes;
  }

 private:
  static std::uint32_t bit_of(Feature feature) { return 1U << static_cast<unsigned>(feature); }
};

/// For example "x86_64,avx2,vector_bits=256,l1_kib=32,l2_kib=512,llc_kib=32768".
std::string to_string(const Target& target);

/// Reads what `to_string` writes. The first word may also be "x86-64-v3", "x86-64-v4", or "host",
/// which starts from `host`. "-feature" takes a feature away.
Target parse_target(std::string_view text, const Target& host = {});

}  // namespace frit::ir
