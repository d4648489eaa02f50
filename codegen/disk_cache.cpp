// An entry is the file `kernels/<shard>/<hash of its header>`. It holds a checksum of the rest, the
// header, and the bytes. The header spells out the whole key, so no collision can be misread.

#include "codegen/disk_cache.h"

#define XXH_INLINE_ALL
#include <dirent.h>
#include <fcntl.h>
#include <link.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <ctime>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "ir/base/fail.h"

namespace frit::codegen {
namespace {

constexpr std::uint32_t default_megabytes = 512;
/// Each shard has its share of the size limit, so that a store need look at just one.
constexpr std::uint64_t shards = 64;
constexpr std::uint64_t block_bytes = 4096;
constexpr std::size_t hash_digits = 32;
/// An entry's time of use is kept this coarsely, so that most hits write nothing.
constexpr std::time_t seconds_between_touches = 600;

std::string hash_text(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

std::string_view build_id_among(std::string_view notes) {
  const auto padded = [](std::size_t bytes) { return (bytes + 3) / 4 * 4; };
  while (notes.size() >= sizeof(ElfW(Nhdr))) {
    const auto& note = *reinterpret_cast<const ElfW(Nhdr)*>(notes.data());
    const std::size_t start = std::min(sizeof(note) + padded(note.n_namesz), notes.size());
    if (note.n_type == NT_GNU_BUILD_ID) {
      return notes.substr(start, note.n_descsz);
    }
    notes.remove_prefix(std::min(start + padded(note.n_descsz), notes.size()));
  }
  return {};
}

/// A callback of dl_iterate_phdr, which stops at the library that holds this function.
int find_own_build_id(dl_phdr_info* library, std::size_t /*size*/, void* result) {
  const std::span segments(library->dlpi_phdr, library->dlpi_phnum);
  const auto offset = reinterpret_cast<std::uintptr_t>(&find_own_build_id) - library->dlpi_addr;
  if (std::ranges::none_of(segments, [offset](const ElfW(Phdr) & segment) {
        return segment.p_type == PT_LOAD && offset - segment.p_vaddr < segment.p_memsz;
      })) {
    return 0;
  }
  auto& id = *static_cast<std::string_view*>(result);
  for (const ElfW(Phdr) & segment : segments) {
    if (segment.p_type == PT_NOTE && id.empty()) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      const auto* notes = reinterpret_cast<const char*>(library->dlpi_addr + segment.p_vaddr);
      id = build_id_among({notes, segment.p_memsz});
    }
  }
  return 1;
}

/// The linker's hash of this library, LLVM included. Empty if it was stripped of that.
std::string_view build_id() {
  static const std::string_view id = [] {
    std::string_view found;
    dl_iterate_phdr(find_own_build_id, &found);
    return found;
  }();
  return id;
}

/// Where the entry for a key belongs, and how it starts.
struct Place {
  Place(const std::string& folder, std::string_view key)
      : header(fmt::format("frit {}\n{}\n{}", hash_text(build_id()), key.size(), key)) {
    const std::string name = hash_text(header);
    shard = fmt::format("{}/kernels/{:02}", folder,
                        std::stoul(name.substr(0, 2), nullptr, 16) % shards);
    path = fmt::format("{}/{}", shard, name);
  }

  std::string header;
  std::string shard;
  std::string path;
};

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  ~Descriptor() {
    if (number_ >= 0) {
      close(number_);
    }
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  [[nodiscard]] int number() const { return number_; }

 private:
  int number_;
};

/// An entry is run as code, so one that another user could have written is never read.
bool is_private_file(const struct stat& status) {
  return S_ISREG(status.st_mode) && status.st_uid == geteuid() &&
         (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

std::optional<std::string> read_entry(const std::string& path, std::uint64_t max_bytes) {
  // Opening a pipe would block.
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  struct stat status{};
  if (fstat(file.number(), &status) != 0 || !is_private_file(status) ||
      std::cmp_greater(status.st_size, max_bytes)) {
    return std::nullopt;
  }
  std::string entry(status.st_size, '\0');
  if (read(file.number(), entry.data(), entry.size()) != status.st_size) {
    return std::nullopt;
  }
  if (std::time(nullptr) - status.st_mtime > seconds_between_touches) {
    futimens(file.number(), nullptr);
  }
  return entry;
}

void make_private_folders(const std::string& path) {
  for (std::size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    mkdir(path.substr(0, end).c_str(), S_IRWXU);
  }
}

/// There is no fsync: an entry that a crash leaves torn fails its checksum.
void write_entry(const Place& place, std::string_view entry) {
  std::string temporary = place.path + ".XXXXXX";
  const Descriptor file(mkostemp(temporary.data(), O_CLOEXEC));
  if (file.number() >= 0 &&
      (write(file.number(), entry.data(), entry.size()) != std::ssize(entry) ||
       rename(temporary.c_str(), place.path.c_str()) != 0)) {
    unlink(temporary.c_str());
  }
}

std::uint64_t in_whole_blocks(std::uint64_t bytes) {
  return (bytes + block_bytes - 1) / block_bytes * block_bytes;
}

/// Removes the oldest entries, and what killed writers left, until the rest fit.
void shrink(const std::string& shard, std::uint64_t max_bytes) {
  struct File {
    std::pair<std::time_t, std::int64_t> time;
    std::string name;
    std::uint64_t bytes;
  };
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(shard.c_str()), closedir);
  if (folder == nullptr) {
    return;
  }
  std::vector<File> files;
  while (const dirent* file = readdir(folder.get())) {
    const std::string name = file->d_name;
    struct stat status{};
    if (std::min(name.find_first_not_of("0123456789abcdef"), name.size()) == hash_digits &&
        fstatat(dirfd(folder.get()), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0) {
      const std::uint64_t bytes = in_whole_blocks(std::max<off_t>(status.st_size, 1));
      files.push_back({{status.st_mtime, status.st_mtim.tv_nsec}, name, bytes});
    }
  }
  std::ranges::sort(files, std::greater(), &File::time);
  std::uint64_t total = 0;
  for (const File& file : files) {
    total += file.bytes;
    if (total > max_bytes) {
      unlinkat(dirfd(folder.get()), file.name.c_str(), 0);
    }
  }
}

/// To write past this raises a signal that ends the process.
std::uint64_t largest_file() {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_cur : 0;
}

std::string_view setting(const char* name) {
  const char* const text = secure_getenv(name);
  return text != nullptr ? text : "";
}

std::uint64_t chosen_bytes() {
  std::uint32_t megabytes = default_megabytes;
  if (const std::string_view text = setting("FRIT_CACHE_MB"); !text.empty()) {
    const auto [end, error] = std::from_chars(text.begin(), text.end(), megabytes);
    if (error != std::errc() || end != text.end()) {
      fail(Error::Kind::argument,
           "FRIT_CACHE_MB must be a number of megabytes, or 0 for no cache, got '{}'", text);
    }
  }
  return std::uint64_t{megabytes} << 20U;
}

std::string chosen_folder() {
  if (const std::string_view folder = setting("FRIT_CACHE_DIR"); !folder.empty()) {
    return std::string(folder);
  }
  if (const std::string_view caches = setting("XDG_CACHE_HOME"); caches.starts_with('/')) {
    return fmt::format("{}/frit", caches);
  }
  const std::string_view home = setting("HOME");
  return home.starts_with('/') ? fmt::format("{}/.cache/frit", home) : "";
}

}  // namespace

DiskCache::DiskCache(std::string folder, std::uint64_t max_bytes)
    : folder_(std::move(folder)), max_bytes_(max_bytes) {}

std::optional<DiskCache> DiskCache::from_environment() {
  const std::uint64_t bytes = chosen_bytes();
  std::string folder = chosen_folder();
  if (bytes == 0 || folder.empty() || build_id().empty()) {
    return std::nullopt;
  }
  return DiskCache(std::move(folder), bytes);
}

std::optional<std::string> DiskCache::load(std::string_view key) const {
  const Place place(folder_, key);
  const std::optional<std::string> entry = read_entry(place.path, max_bytes_ / shards);
  if (!entry || entry->size() < hash_digits) {
    return std::nullopt;
  }
  const std::string_view body = std::string_view(*entry).substr(hash_digits);
  if (!entry->starts_with(hash_text(body)) || !body.starts_with(place.header)) {
    return std::nullopt;
  }
  return std::string(body.substr(place.header.size()));
}

void DiskCache::store(std::string_view key, std::string_view bytes) const {
  const Place place(folder_, key);
  const std::string body = place.header + std::string(bytes);
  const std::string entry = hash_text(body) + body;
  const std::uint64_t share = max_bytes_ / shards;
  if (in_whole_blocks(entry.size()) > share || entry.size() > largest_file()) {
    return;
  }
  if (access(place.shard.c_str(), F_OK) != 0) {
    make_private_folders(place.shard);
  }
  write_entry(place, entry);
  shrink(place.shard, share);
}

std::string cached_on_disk(std::string_view key, const std::function<std::string()>& make) {
  const std::optional<DiskCache> cache = DiskCache::from_environment();
  if (!cache) {
    return make();
  }
  if (std::optional<std::string> stored = cache->load(key)) {
    return *std::move(stored);
  }
  std::string bytes = make();
  cache->store(key, bytes);
  return bytes;
}

}  // namespace frit::codegen
