#include "runtime/io/npy.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <set>

#include "ir/base/fail.h"
#include "ir/format/json.h"
#include "runtime/io/array_file.h"
#include "runtime/io/file_kinds.h"

namespace frit::runtime {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::int64_t max_header_bytes = 65535;
constexpr std::size_t data_alignment = 64;

struct Code {
  DType dtype;
  std::string_view name;
};

constexpr std::array<Code, 14> codes{{
    {DType::boolean, "b1"},
    {DType::u8, "u1"},
    {DType::u16, "u2"},
    {DType::u32, "u4"},
    {DType::u64, "u8"},
    {DType::i8, "i1"},
    {DType::i16, "i2"},
    {DType::i32, "i4"},
    {DType::i64, "i8"},
    {DType::f16, "f2"},
    {DType::f32, "f4"},
    {DType::f64, "f8"},
    {DType::c64, "c8"},
    {DType::c128, "c16"},
}};

/// Reads a Python literal such as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  StoredLayout parse() {
    std::set<std::string_view> keys;
    expect("{");
    while (!take("}")) {
      const std::string_view key = string();
      expect(":");
      if (!keys.insert(key).second) {
        fail(Error::Kind::format, "the header gives {} twice", ir::excerpt(key));
      }
      entry(key);
      if (!take(",")) {
        expect("}");
        break;
      }
    }
    skip_spaces();
    if (!rest_.empty()) {
      refuse("the end");
    }
    if (keys.size() != 3) {
      fail(Error::Kind::format, "the header must give descr, fortran_order and shape");
    }
    return layout_;
  }

 private:
  void entry(std::string_view key) {
    if (key == "descr") {
      description();
    } else if (key == "shape") {
      shape();
    } else if (key == "fortran_order") {
      layout_.column_major = take("True");
      if (!layout_.column_major && !take("False")) {
        refuse("True or False");
      }
    } else {
      fail(Error::Kind::format, "the header has the unknown key {}", ir::excerpt(key));
    }
  }

  void description() {
    if (take("[")) {
      fail(Error::Kind::unsupported, "frit has no structured dtypes");
    }
    const std::string_view text = string();
    const bool has_order = text.find_first_of("<>|=") == 0;
    const auto* code = std::ranges::find(codes, text.substr(has_order ? 1 : 0), &Code::name);
    if (code == codes.end()) {
      fail(Error::Kind::unsupported, "frit has no dtype for NumPy's {}", ir::excerpt(text));
    }
    layout_.dtype = code->dtype;
    layout_.big_endian = text.starts_with('>');
  }

  void shape() {
    expect("(");
    while (!take(")")) {
      if (std::ssize(layout_.sizes) == ir::max_rank) {
        fail(Error::Kind::resource, "the shape has more than {} axes", ir::max_rank);
      }
      layout_.sizes.push_back(integer());
      if (!take(",")) {
        expect(")");
        break;
      }
    }
  }

  std::int64_t integer() {
    skip_spaces();
    std::int64_t value = 0;
    const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), value);
    if (error != std::errc()) {
      refuse("a size below 2^63");
    }
    rest_.remove_prefix(end - rest_.begin());
    take("L");  // Python 2 marked long integers.
    return value;
  }

  std::string_view string() {
    const char mark = take("\"") ? '"' : '\'';
    if (mark == '\'') {
      expect("'");
    }
    const std::size_t length = rest_.find(mark);
    if (length == std::string_view::npos) {
      refuse("a closing quote");
    }
    const std::string_view text = rest_.substr(0, length);
    rest_.remove_prefix(length + 1);
    return text;
  }

  void skip_spaces() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool take(std::string_view token) {
    skip_spaces();
    const bool found = rest_.starts_with(token);
    rest_.remove_prefix(found ? token.size() : 0);
    return found;
  }

  void expect(std::string_view token) {
    if (!take(token)) {
      refuse(ir::quote(token));
    }
  }

  [[noreturn]] void refuse(std::string_view wanted) const {
    fail(Error::Kind::format, "in the header, expected {} at {}", wanted, ir::excerpt(rest_));
  }

  std::string_view rest_;
  StoredLayout layout_;
};

std::string header_for(const Array& array) {
  const auto* code = std::ranges::find(codes, array.dtype, &Code::dtype);
  if (code == codes.end()) {
    fail(Error::Kind::dtype, ".npy has no {}; use safetensors, or convert the tensor",
         name_of(array.dtype));
  }
  std::string shape;
  for (const std::int64_t size : array.sizes) {
    shape += fmt::format("{}{}", shape.empty() ? "" : ", ", size);
  }
  std::string text = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                 size_of(array.dtype) == 1 ? '|' : '<', code->name, shape,
                                 array.rank() == 1 ? "," : "");
  const std::string start = std::string(magic) + to_little_endian(1, 2);
  const std::size_t unpadded = start.size() + 2 + text.size() + 1;
  text += std::string(data_alignment - unpadded % data_alignment, ' ') + '\n';
  return start + to_little_endian(text.size(), 2) + text;
}

}  // namespace

Array read_npy(const Input& file) {
  if (file.size() < 8 || file.read(0, std::ssize(magic)) != magic) {
    fail(Error::Kind::format, "not a .npy file");
  }
  const std::uint64_t major = from_little_endian(file.read(6, 1));
  const std::uint64_t minor = from_little_endian(file.read(7, 1));
  if (major < 1 || major > 3 || minor != 0) {
    fail(Error::Kind::unsupported, "unknown .npy version {}.{}", major, minor);
  }
  const std::int64_t length_bytes = major == 1 ? 2 : 4;
  const auto length = static_cast<std::int64_t>(from_little_endian(file.read(8, length_bytes)));
  if (length > max_header_bytes) {
    fail(Error::Kind::resource, "the header has {} bytes; the limit is {}", length,
         max_header_bytes);
  }
  const StoredLayout layout = HeaderParser(file.read(8 + length_bytes, length)).parse();

  const std::int64_t start = 8 + length_bytes + length;
  const std::int64_t needed = stored_bytes(layout.dtype, layout.sizes);
  if (needed != file.size() - start) {
    fail(Error::Kind::format, "{}{} takes {} bytes, but {} follow the header",
         name_of(layout.dtype), ir::to_string(ir::Shape(layout.sizes.begin(), layout.sizes.end())),
         needed, file.size() - start);
  }
  return read_elements(file, start, layout);
}

Array read_npy(const std::filesystem::path& path) {
  Array array;
  naming_wrong_kinds(path, "a .npy file", {".npy"},
                     [&] { with_path(path, [&] { array = read_npy(InputFile(path)); }); });
  return array;
}

void write_npy(const std::filesystem::path& path, const Array& array) {
  refuse_foreign_suffix(path, "a .npy file", {".npy"});
  with_path(path, [&] {
    const std::string header = header_for(array);
    OutputFile file(path);
    file.write(header);
    write_elements(file, array);
    file.commit();
  });
}

}  // namespace frit::runtime
