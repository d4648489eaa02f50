#include "runtime/io/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <map>
#include <random>
#include <system_error>

#include "ir/base/fail.h"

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

/// Takes over the descriptor. Null if that is -1.
FileHandle stream_of(int descriptor, const char* mode) {
  FileHandle file(descriptor < 0 ? nullptr : fdopen(descriptor, mode));
  if (file == nullptr && descriptor >= 0) {
    close(descriptor);
    throw std::bad_alloc();
  }
  return file;
}

/// Opens a file for writing, and leaves it as it is. Null if there is none.
FileHandle open_existing(const fs::path& path) {
  FileHandle file = stream_of(::open(path.c_str(), O_WRONLY | O_CLOEXEC), "wb");
  check(file != nullptr || errno == ENOENT, "write");
  return file;
}

/// Where a chain of links ends, even if nothing is there yet. The links in /proc, such as that
/// behind /dev/stdout, stand for open files and not for names, so they are left.
fs::path follow_links(fs::path path) {
  constexpr int most_links = 40;
  std::error_code error;
  for (int links = 0; links < most_links && fs::is_symlink(path, error); ++links) {
    if (fs::canonical(path.parent_path(), error).native().starts_with("/proc/")) {
      break;
    }
    path = path.parent_path() / fs::read_symlink(path, error);
  }
  return path;
}

fs::path temporary_beside(const fs::path& path) {
  std::random_device random;
  return path.parent_path() / fmt::format(".frit-{:08x}{:08x}", random(), random());
}

/// The extended attributes, which hold access control lists too.
std::map<std::string, std::string> attributes_of(int file) {
  const auto fetch = [](const auto& get) {
    std::string bytes(std::max<ssize_t>(get(nullptr, 0), 0), '\0');
    bytes.resize(std::clamp<ssize_t>(get(bytes.data(), bytes.size()), 0, std::ssize(bytes)));
    return bytes;
  };
  const std::string names =
      fetch([&](char* bytes, std::size_t size) { return flistxattr(file, bytes, size); });
  std::map<std::string, std::string> attributes;
  for (std::size_t start = 0; start < names.size(); start = names.find('\0', start) + 1) {
    const char* name = &names[start];
    attributes[name] =
        fetch([&](char* bytes, std::size_t size) { return fgetxattr(file, name, bytes, size); });
  }
  return attributes;
}

/// Gives a new file the owner and mode of an old one, and says whether it can then take its place.
bool make_alike(int new_file, int old_file) {
  struct stat old{};
  return fstat(old_file, &old) == 0 && old.st_nlink == 1 &&
         fchown(new_file, old.st_uid, old.st_gid) == 0 &&
         fchmod(new_file, old.st_mode & ALLPERMS) == 0 &&
         attributes_of(new_file) == attributes_of(old_file);
}

FileHandle open_regular(const fs::path& path) {
  if (is_special(path)) {
    fail(Error::Kind::io, "cannot read: not a regular file");
  }
  return open(path, "rbe");
}

std::int64_t size_of(std::FILE* file) {
  check(fseeko(file, 0, SEEK_END) == 0, "read");
  return ftello(file);
}

}  // namespace

void Input::check_range(std::int64_t offset, std::int64_t count) const {
  if (count > size_ - offset) {
    fail(Error::Kind::format, "truncated: expected {} bytes at offset {}, but the file has {}",
         count, offset, size_);
  }
}

void Input::read(std::int64_t offset, std::span<std::byte> bytes) const {
  check_range(offset, std::ssize(bytes));
  fill(offset, bytes);
}

std::string Input::read(std::int64_t offset, std::int64_t count) const {
  check_range(offset, count);
  std::string text(count, '\0');
  fill(offset, std::as_writable_bytes(std::span(text)));
  return text;
}

InputFile::InputFile(const fs::path& path) : InputFile(open_regular(path)) {}

InputFile::InputFile(FileHandle file) : Input(size_of(file.get())), file_(std::move(file)) {}

std::shared_ptr<std::byte> InputFile::map() const {
  const auto bytes = static_cast<std::size_t>(size());
  void* const start = mmap(nullptr, bytes, PROT_READ, MAP_SHARED, fileno(file_.get()), 0);
  check(start != MAP_FAILED, "map");
  return {static_cast<std::byte*>(start), [bytes](std::byte* pages) { munmap(pages, bytes); }};
}

void InputFile::fill(std::int64_t offset, std::span<std::byte> bytes) const {
  check(fseeko(file_.get(), offset, SEEK_SET) == 0, "read");
  if (!bytes.empty() && std::fread(bytes.data(), bytes.size(), 1, file_.get()) != 1) {
    check(std::ferror(file_.get()) == 0, "read");
    fail(Error::Kind::io, "cannot read: the file shrank while it was open");
  }
}

OutputFile::OutputFile(const fs::path& path) {
  if (is_special(path)) {
    file_ = open(path, "wbe");
    return;
  }
  old_file_ = open_existing(path);
  target_ = follow_links(path);
  if (old_file_ != nullptr) {
    start_replacement();
    return;
  }
  temporary_ = temporary_beside(target_);
  file_ = open(temporary_, "wbxe");
}

void OutputFile::start_replacement() {
  const fs::path name = temporary_beside(target_);
  // Until it has the old file's permissions, no one else may open it.
  file_ = stream_of(::open(name.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600), "w+b");
  if (file_ == nullptr) {
    file_.reset(std::tmpfile());
    check(file_ != nullptr, "write");
  } else if (make_alike(fileno(file_.get()), fileno(old_file_.get()))) {
    temporary_ = name;
  } else {
    unlink(name.c_str());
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
    if (std::rename(temporary_.c_str(), target_.c_str()) == 0) {
      temporary_.clear();
      return;
    }
    // A file that is mounted alone, as into a container, cannot be renamed over.
    check(errno == EBUSY && old_file_ != nullptr, "write");
  }
  if (old_file_ != nullptr) {
    copy_into_old_file();
  }
}

void OutputFile::copy_into_old_file() {
  const int old_file = fileno(old_file_.get());
  const off_t size = ftello(file_.get());
  // A full disk shows here, while the old contents are whole.
  check(size == 0 || fallocate(old_file, FALLOC_FL_KEEP_SIZE, 0, size) == 0 || errno == EOPNOTSUPP,
        "write");
  for (off_t done = 0; done < size;) {
    check(sendfile(old_file, fileno(file_.get()), &done, size - done) > 0 || errno == EINTR,
          "write");
  }
  check(ftruncate(old_file, size) == 0 && fsync(old_file) == 0, "write");
}

void check_writable(const fs::path& path) {
  with_path(path, [&] {
    if (std::error_code missing; !fs::is_fifo(path, missing)) {
      const OutputFile trial(path);
    }
  });
}

void with_path(const fs::path& path, const std::function<void()>& work) {
  // The system would take the part before it for the whole name.
  if (const std::size_t zero = path.native().find('\0'); zero != std::string::npos) {
    fail(Error::Kind::argument, "a path cannot hold a zero byte, as this does after '{}'",
         path.native().substr(0, zero));
  }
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
