#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace frit::runtime {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using FileHandle = std::unique_ptr<std::FILE, CloseFile>;

/// Bytes whose number is known before anything is allocated for them.
class Input {
 public:
  virtual ~Input() = default;

  [[nodiscard]] std::int64_t size() const { return size_; }
  /// Both raise if the input ends first.
  void read(std::int64_t offset, std::span<std::byte> bytes) const;
  [[nodiscard]] std::string read(std::int64_t offset, std::int64_t count) const;

 protected:
  explicit Input(std::int64_t size) : size_(size) {}

 private:
  void check_range(std::int64_t offset, std::int64_t count) const;
  /// The range has been checked.
  virtual void fill(std::int64_t offset, std::span<std::byte> bytes) const = 0;

  std::int64_t size_;
};

/// A regular file.
class InputFile : public Input {
 public:
  explicit InputFile(const std::filesystem::path& path);

  /// All of it, as read-only memory that processes share. It must not be empty.
  [[nodiscard]] std::shared_ptr<std::byte> map() const;

 private:
  explicit InputFile(FileHandle file);
  void fill(std::int64_t offset, std::span<std::byte> bytes) const override;

  FileHandle file_;
};

/// A file that replaces what was at its path, whole, on `commit`, and otherwise leaves no trace.
/// It follows symbolic links, and raises unless the user may write the old file.
///
/// The contents go to a new file, which is renamed. Where that would lose the old file's hard
/// links, owner or attributes, or is not allowed, `commit` copies them into the old file instead. A
/// device or a pipe is written directly.
class OutputFile {
 public:
  explicit OutputFile(const std::filesystem::path& path);
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  void commit();

 private:
  void start_replacement();
  void copy_into_old_file();

  std::filesystem::path target_;
  /// The name of `file_`, while it is to be renamed.
  std::filesystem::path temporary_;
  FileHandle file_;
  /// Null unless there was a regular file at the path.
  FileHandle old_file_;
};

/// Raises now what making an `OutputFile` would raise later. A pipe is not opened.
void check_writable(const std::filesystem::path& path);

/// Runs `work`, and puts the path in front of any error's message.
void with_path(const std::filesystem::path& path, const std::function<void()>& work);

/// All of a file or a pipe, which is refused once it passes `max_bytes`.
std::string read_text(const std::filesystem::path& path, std::size_t max_bytes);
void write_text(const std::filesystem::path& path, std::string_view text);

}  // namespace frit::runtime
