#include "runtime/file.h"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <random>
#include <system_error>

#include "ir/fail.h"

namespace frit::runtime {
namespace {

namespace fs = std::filesystem;

void check(bool succeeded, std::string_view action) {
  if (!succeeded) {
    fail(Error::Kind::io, "cannot {}: {}", action, std::generic_category().message(errno));
  }
}

FileHandle open(const fs::path& path, const char* mode) {
  FileHandle file(std::fopen(path.c_str(), mode));
  check(file != nullptr, mode[0] == 'r' ? "read" : "write");
  return file;
}

/// Such as a folder, a device or a pipe.
bool is_special(const fs::path& path) {
  std::error_code ignored;
  const fs::file_status status = fs::status(path, ignored);
  return fs::exists(status) && !fs::is_regular_file(status);
}

}  // namespace

InputFile::InputFile(const fs::path& path) {
  if (is_special(path)) {
    fail(Error::Kind::io, "cannot read: not a regular file");
  }
  file_ = open(path, "rbe");
  check(fseeko(file_.get(), 0, SEEK_END) == 0, "read");
  size_ = ftello(file_.get());
}

void InputFile::check_range(std::int64_t offset, std::int64_t count) const {
  if (count > size_ - offset) {
    fail(Error::Kind::format, "truncated: expected {} bytes at offset {}, but the file has {}",
         count, offset, size_);
  }
}

void InputFile::read(std::int64_t offset, std::span<std::byte> bytes) const {
  check_range(offset, std::ssize(bytes));
  check(fseeko(file_.get(), offset, SEEK_SET) == 0, "read");
  if (!bytes.empty() && std::fread(bytes.data(), bytes.size(), 1, file_.get()) != 1) {
    check(std::ferror(file_.get()) == 0, "read");
    fail(Error::Kind::io, "cannot read: the file shrank while it was open");
  }
}

std::string InputFile::read(std::int64_t offset, std::int64_t count) const {
  check_range(offset, count);
  std::string text(count, '\0');
  read(offset, std::as_writable_bytes(std::span(text)));
  return text;
}

OutputFile::OutputFile(const fs::path& path) : target_(path) {
  if (is_special(path)) {
    file_ = open(path, "wbe");
    return;
  }
  // A link stays a link, and an existing file keeps its permissions.
  std::error_code missing;
  const fs::path existing = fs::canonical(path, missing);
  if (!missing) {
    target_ = existing;
  }
  std::random_device random;
  temporary_ = target_.parent_path() / fmt::format(".frit-{:08x}{:08x}", random(), random());
  file_ = open(temporary_, "wbxe");
  if (!missing) {
    std::error_code ignored;
    fs::permissions(temporary_, fs::status(target_, ignored).permissions(), ignored);
  }
}

OutputFile::~OutputFile() {
  if (!temporary_.empty()) {
    std::error_code ignored;
    fs::remove(temporary_, ignored);
  }
}

void OutputFile::write(std::span<const std::byte> bytes) {
  check(bytes.empty() || std::fwrite(bytes.data(), bytes.size(), 1, file_.get()) == 1, "write");
}

void OutputFile::commit() {
  check(std::fflush(file_.get()) == 0, "write");
  if (!temporary_.empty()) {
    check(fsync(fileno(file_.get())) == 0, "write");
    check(std::rename(temporary_.c_str(), target_.c_str()) == 0, "write");
    temporary_.clear();
  }
}

void with_path(const fs::path& path, const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}", path.string(), error.what());
  }
}

std::string read_text(const fs::path& path, std::size_t max_bytes) {
  std::string text;
  with_path(path, [&] {
    const FileHandle file = open(path, "rbe");
    std::array<char, 16384> block{};
    while (const std::size_t count = std::fread(block.data(), 1, block.size(), file.get())) {
      if (count > max_bytes - text.size()) {
        fail(Error::Kind::resource, "the file is larger than the limit of {} bytes", max_bytes);
      }
      text.append(block.data(), count);
    }
    check(std::ferror(file.get()) == 0, "read");
  });
  return text;
}

void write_text(const fs::path& path, std::string_view text) {
  with_path(path, [&] {
    OutputFile file(path);
    file.write(text);
    file.commit();
  });
}

}  // namespace frit::runtime
