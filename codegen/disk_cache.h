#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace frit::codegen {

/// Machine code that outlives the process. Any number of threads and processes may share a folder.
/// Nothing here raises: whatever goes wrong with the folder or an entry is a miss.
class DiskCache {
 public:
  /// The folder is made on the first store.
  DiskCache(std::string folder, std::uint64_t max_bytes);

  /// What FRIT_CACHE_DIR and FRIT_CACHE_MB now ask for: nothing, if the cache is off. Raises if the
  /// size is not a number.
  static std::optional<DiskCache> from_environment();

  /// Only what this user stored under this key, with this build of frit.
  [[nodiscard]] std::optional<std::string> load(std::string_view key) const;
  /// Makes room by removing the entries that were used longest ago.
  void store(std::string_view key, std::string_view bytes) const;

 private:
  std::string folder_;
  std::uint64_t max_bytes_;
};

/// The bytes that the environment's cache has for the key, or else `make()`, which is stored. The
/// key must spell out all that decides the bytes, apart from frit's build: the source, the options,
/// the compiler's version and the target.
std::string cached_on_disk(std::string_view key, const std::function<std::string()>& make);

}  // namespace frit::codegen
