#include "runtime/io/npz.h"

#include <minizip/unzip.h>

#include <algorithm>
#include <limits>
#include <memory>
#include <set>

#include "ir/base/fail.h"
#include "ir/format/json.h"
#include "runtime/io/file.h"
#include "runtime/io/file_kinds.h"
#include "runtime/io/npy.h"

namespace frit::runtime {
namespace {

constexpr std::string_view member_suffix = ".npy";
/// minizip cannot open this one.
constexpr std::string_view empty_archive("PK\5\6\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0", 22);
/// Deflate spends at least two bits on a run of 258 bytes.
constexpr std::uint64_t best_compression_ratio = 1032;

void check(bool is_sound) {
  if (!is_sound) {
    fail(Error::Kind::format, "the zip archive is damaged or cut short");
  }
}

struct CloseArchive {
  void operator()(unzFile archive) const { unzClose(archive); }
};

/// The archive's current member, which is decompressed as it is read from start to end.
class Member : public Input {
 public:
  Member(unzFile archive, const unz_file_info64& info)
      : Input(static_cast<std::int64_t>(info.uncompressed_size)), archive_(archive) {
    if ((info.flag & 1) != 0) {
      fail(Error::Kind::unsupported, "it is encrypted");
    }
    if (info.compression_method != 0 && info.compression_method != Z_DEFLATED) {
      fail(Error::Kind::unsupported, "it is compressed by a method other than deflate");
    }
    check(info.uncompressed_size / best_compression_ratio <= info.compressed_size);
    check(unzOpenCurrentFile(archive) == UNZ_OK);
  }

  void verify_checksum() const {
    if (unzCloseCurrentFile(archive_) != UNZ_OK) {
      fail(Error::Kind::format, "its checksum is wrong, so the archive is damaged");
    }
  }

 private:
  void fill(std::int64_t offset, std::span<std::byte> bytes) const override {
    ensure(std::cmp_equal(offset, unztell64(archive_)), "a member is read in order");
    while (!bytes.empty()) {
      const std::size_t most = std::min<std::size_t>(bytes.size(), std::numeric_limits<int>::max());
      const int count = unzReadCurrentFile(archive_, bytes.data(), most);
      check(count > 0);
      bytes = bytes.subspan(count);
    }
  }

  unzFile archive_;
};

std::string current_name(unzFile archive, const unz_file_info64& info) {
  std::string name(info.size_filename, '\0');
  check(unzGetCurrentFileInfo64(archive, nullptr, name.data(), name.size(), nullptr, 0, nullptr,
                                0) == UNZ_OK);
  return name;
}

void read_member(unzFile archive, const unz_file_info64& info, const std::string& name,
                 StoredTensors& tensors) {
  try {
    const Member member(archive, info);
    Array array = read_npy(member);
    member.verify_checksum();
    tensors.arrays.emplace(name, std::move(array));
  } catch (const Error& error) {
    std::string problem = fmt::format("{}: {}", ir::excerpt(name), error.what());
    if (error.kind() != Error::Kind::unsupported) {
      throw Error(error.kind(), problem);
    }
    tensors.unreadable.emplace(name, std::move(problem));
  }
}

StoredTensors read_archive(const std::filesystem::path& path, const Wanted& is_wanted) {
  const InputFile file(path);
  if (file.size() == std::ssize(empty_archive) && file.read(0, file.size()) == empty_archive) {
    return {};
  }
  // Members may not overlap, so the file's size bounds the memory that they can ask for.
  auto unclaimed_bytes = static_cast<std::uint64_t>(file.size());
  const std::unique_ptr<void, CloseArchive> handle(unzOpen64(path.c_str()));
  const unzFile archive = handle.get();
  unz_global_info64 directory{};
  check(archive != nullptr && unzGetGlobalInfo64(archive, &directory) == UNZ_OK);

  StoredTensors tensors;
  std::set<std::string> names;
  for (std::uint64_t index = 0; index < directory.number_entry; ++index) {
    check((index == 0 ? unzGoToFirstFile(archive) : unzGoToNextFile(archive)) == UNZ_OK);
    unz_file_info64 info{};
    check(unzGetCurrentFileInfo64(archive, &info, nullptr, 0, nullptr, 0, nullptr, 0) == UNZ_OK);
    check(info.compressed_size <= unclaimed_bytes);
    unclaimed_bytes -= info.compressed_size;
    std::string name = current_name(archive, info);
    // macOS adds a second file for each one that it zips.
    if (!name.ends_with(member_suffix) || name.starts_with("__MACOSX/")) {
      continue;
    }
    name.resize(name.size() - member_suffix.size());
    if (ir::Json::parse(ir::quote(name)).text() != name) {
      fail(Error::Kind::format, "the name {} is not UTF-8", ir::excerpt(name));
    }
    if (!names.insert(name).second) {
      fail(Error::Kind::format, "the archive holds {} twice", ir::excerpt(name));
    }
    if (is_wanted(name)) {
      read_member(archive, info, name, tensors);
    }
  }
  if (names.empty()) {
    fail(Error::Kind::format,
         "this zip archive holds no .npy files; frit does not read those of torch.save");
  }
  return tensors;
}

}  // namespace

StoredTensors read_npz(const std::filesystem::path& path, const Wanted& is_wanted) {
  StoredTensors tensors;
  naming_wrong_kinds(path, "a .npz file", {".npz"},
                     [&] { with_path(path, [&] { tensors = read_archive(path, is_wanted); }); });
  return tensors;
}

}  // namespace frit::runtime
