#pragma once

// The file of a built model's weights: a signature, the weights' bytes, and a checksum of both.
// Only the program knows which weight is where, so no damage to the file can misdirect a read.

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "runtime/io/file.h"

namespace frit::runtime::aot {

inline constexpr std::string_view weights_signature = "frit weights\n";

/// How a program knows its own file.
struct WeightFileId {
  std::int64_t bytes = 0;
  std::uint64_t checksum = 0;
};

class WeightWriter {
 public:
  explicit WeightWriter(const std::filesystem::path& path);

  /// Returns where they start, which is aligned as allocated memory is. Equal bytes are stored
  /// once.
  std::int64_t add(std::span<const std::byte> bytes);
  /// Nothing can be added after this.
  WeightFileId finish();
  /// Replaces what was at the path.
  void commit();

 private:
  void append(std::span<const std::byte> bytes);
  void flush();

  std::filesystem::path path_;
  std::unique_ptr<OutputFile> file_;
  /// What has yet to be written and added to the checksum.
  std::string block_;
  WeightFileId written_;
  /// By the hash of the bytes.
  std::map<std::array<std::uint64_t, 2>, std::int64_t> starts_;
};

/// Maps the file for reading, and raises unless it is the wanted one. Unless it `is_trusted`, all
/// of it is read to find any damage.
std::shared_ptr<std::byte> map_weights(const std::filesystem::path& path, WeightFileId wanted,
                                       bool is_trusted, int threads);

}  // namespace frit::runtime::aot
