#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <complex>
#include <cstring>
#include <functional>

#include "ir/base/fail.h"
#include "runtime/io/array_file.h"
#include "runtime/io/npy.h"
#include "runtime/io/safetensors.h"
#include "support/files.h"

namespace frit::runtime {
namespace {

namespace fs = std::filesystem;
using testing::contents_of;
using testing::ScratchFolder;

constexpr std::array numpy_dtypes{DType::boolean, DType::u8,  DType::i8,  DType::i16,
                                  DType::i32,     DType::i64, DType::f16, DType::f32,
                                  DType::f64,     DType::c64, DType::c128};

fs::path npy_fixture(std::string_view name) {
  return testing::fixture(fmt::format("tensors/{}.npy", name));
}

std::string bytes_of(const Array& array) {
  return {reinterpret_cast<const char*>(array.data), array.numel() * size_of(array.dtype)};
}

template <class Element>
std::vector<Element> stored(const Array& array) {
  const auto* first = reinterpret_cast<const Element*>(array.data);
  return {first, first + array.numel()};
}

void check_refused(const std::function<void()>& action, Error::Kind kind, std::string_view part) {
  try {
    action();
    FAIL_CHECK("not refused: ", part);
  } catch (const Error& error) {
    const std::string message = error.what();
    CAPTURE(message);
    CHECK(error.kind() == kind);
    CHECK(message.find(part) != std::string::npos);
  }
}

void check_npy_refused(const std::string& header, Error::Kind kind, std::string_view part) {
  const ScratchFolder folder;
  const std::string start = "\x93NUMPY" + to_little_endian(1, 2);
  const fs::path path =
      folder.write("a.npy", start + to_little_endian(header.size(), 2) + header + "data");
  check_refused([&] { read_npy(path); }, kind, part);
}

std::string npy_header(std::string_view shape, std::string_view descr = "<f4") {
  return fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': {}}}", descr, shape);
}

void check_safetensors_refused(const std::string& header, Error::Kind kind, std::string_view part) {
  const ScratchFolder folder;
  const fs::path path = folder.write("a", to_little_endian(header.size(), 8) + header + "12345678");
  check_refused([&] { read_safetensors(path); }, kind, part);
}

std::string entry(std::string_view name, std::string_view shape, std::string_view offsets) {
  return fmt::format(R"("{}": {{"dtype": "F32", "shape": {}, "data_offsets": {}}})", name, shape,
                     offsets);
}

TEST_CASE("npy: NumPy's values are read") {
  CHECK(stored<float>(read_npy(npy_fixture("f32"))) == std::vector<float>{0, 1, 2, 3, 4, 5});
  CHECK(stored<std::int16_t>(read_npy(npy_fixture("i16_big_endian"))).back() == 5);
  CHECK(stored<std::uint32_t>(read_npy(npy_fixture("u32"))).back() == 5);
  CHECK(stored<std::complex<double>>(read_npy(npy_fixture("c128_big_endian"))).back() ==
        std::complex<double>(5, 0.5));
  CHECK(stored<float>(read_npy(npy_fixture("rank_0"))) == std::vector<float>{7});
  CHECK(read_npy(npy_fixture("rank_0")).sizes.empty());
  CHECK(read_npy(npy_fixture("empty")).sizes == Extents{2, 0, 3});
}

TEST_CASE("npy: versions and byte orders give the same array") {
  for (const DType dtype : numpy_dtypes) {
    CAPTURE(dtype);
    const Array little = read_npy(npy_fixture(name_of(dtype)));
    CHECK(little.dtype == dtype);
    CHECK(little.sizes == Extents{2, 3});
    if (size_of(dtype) > 1) {
      const Array big = read_npy(npy_fixture(fmt::format("{}_big_endian", name_of(dtype))));
      CHECK(big.dtype == dtype);
      CHECK(bytes_of(big) == bytes_of(little));
    }
  }
  for (const char* name : {"version_2", "version_3"}) {
    CHECK(bytes_of(read_npy(npy_fixture(name))) == bytes_of(read_npy(npy_fixture("f32"))));
  }
}

TEST_CASE("npy: what is written has the bytes that NumPy writes") {
  const ScratchFolder folder;
  std::vector<std::string_view> names{"rank_0", "rank_1", "empty"};
  std::ranges::transform(numpy_dtypes, std::back_inserter(names),
                         [](DType dtype) { return name_of(dtype); });
  for (const std::string_view name : names) {
    CAPTURE(name);
    write_npy(folder / "größe.npy", read_npy(npy_fixture(name)));
    CHECK(contents_of(folder / "größe.npy") == contents_of(npy_fixture(name)));
  }
}

TEST_CASE("npy: any strides are written in C order") {
  const ScratchFolder folder;
  const auto rewritten = [&](const Array& array) {
    write_npy(folder / "a.npy", array);
    return stored<float>(read_npy(folder / "a.npy"));
  };
  const Array fortran = read_npy(npy_fixture("fortran"));
  CHECK(fortran.strides == Extents{1, 2, 6});
  const std::vector<float> values = rewritten(fortran);
  REQUIRE(values.size() == 24);
  for (std::size_t index = 0; index < values.size(); ++index) {
    CHECK(values[index] == static_cast<float>(index));
  }

  Array array = read_npy(npy_fixture("f32"));
  array.strides = {0, 1};
  CHECK(rewritten(array) == std::vector<float>{0, 1, 2, 0, 1, 2});
  array.strides = {3, -1};
  array.data += 2 * sizeof(float);
  CHECK(rewritten(array) == std::vector<float>{2, 1, 0, 5, 4, 3});
}

TEST_CASE("npy: any byte but 0 is true") {
  const ScratchFolder folder;
  std::string text = contents_of(npy_fixture("bool"));
  text.back() = '\xff';
  CHECK(stored<std::uint8_t>(read_npy(folder.write("a.npy", text))).back() == 1);
}

TEST_CASE("npy: bad headers are refused") {
  using enum Error::Kind;
  check_npy_refused(npy_header("(1000000000000,)"), format, "takes 4000000000000 bytes, but 4");
  check_npy_refused(npy_header("(4294967296, 4294967296)"), format, "no tensor can have");
  check_npy_refused(npy_header("(0, 4294967296, 4294967296)"), format, "no tensor can have");
  check_npy_refused(npy_header("(-1,)"), format, "no tensor can have the shape [-1]");
  check_npy_refused(npy_header("(99999999999999999999,)"), format, "a size below 2^63");
  check_npy_refused(npy_header("(0,)"), format, "takes 0 bytes, but 4");
  check_npy_refused(npy_header("()", "|O"), unsupported, "|O");
  check_npy_refused(npy_header("()") + "x", format, "expected the end");
  check_npy_refused("{'shape': (1,)}", format, "must give descr");
  check_npy_refused("{'shape': (1,), 'shape': (1,)}", format, "twice");
  check_npy_refused("{'descr", format, "closing quote");
  std::string ones;
  for (int axis = 0; axis < 65; ++axis) {
    ones += "1,";
  }
  check_npy_refused(npy_header("(" + ones + ")"), resource, "more than 64 axes");
  check_npy_refused(npy_header("()", "<f16"), unsupported, "a.npy: ");
  check_refused([] { read_npy(npy_fixture("structured")); }, unsupported, "structured dtypes");
  check_refused([] { read_npy(npy_fixture("absent")); }, io, "absent.npy: cannot read");
  check_refused([] { read_npy(testing::fixture("tensors")); }, io, "not a regular file");
}

TEST_CASE("tensor files: every truncation is refused") {
  const ScratchFolder folder;
  const std::string npy = contents_of(npy_fixture("version_3"));
  for (std::size_t length = 0; length < npy.size(); ++length) {
    CHECK_THROWS_AS(read_npy(folder.write("a", npy.substr(0, length))), Error);
  }
  write_safetensors(folder / "whole", {{"x", read_npy(npy_fixture("f32"))}});
  const std::string whole = contents_of(folder / "whole");
  for (std::size_t length = 0; length < whole.size(); ++length) {
    CHECK_THROWS_AS(read_safetensors(folder.write("a", whole.substr(0, length))), Error);
  }
}

TEST_CASE("safetensors: the library's file is read, and survives a round trip") {
  const ScratchFolder folder;
  const NamedArrays original = read_safetensors(testing::fixture("tensors/all.safetensors"));
  write_safetensors(folder / "copy", original);
  for (const NamedArrays& arrays : {original, read_safetensors(folder / "copy")}) {
    CHECK(arrays.size() == 14);
    for (const auto& [name, array] : arrays) {
      CAPTURE(name);
      if (name == "bf16") {
        CHECK(array.dtype == DType::bf16);
        CHECK(stored<std::uint16_t>(array).back() == 0x40a0);
        continue;
      }
      const Array expected = read_npy(npy_fixture(name == "größe \"a\"" ? "rank_1" : name));
      CHECK(array.dtype == expected.dtype);
      CHECK(array.sizes == expected.sizes);
      CHECK(bytes_of(array) == bytes_of(expected));
    }
  }
  write_safetensors(folder / "none", {});
  CHECK(read_safetensors(folder / "none").empty());
}

TEST_CASE("safetensors: bad headers are refused") {
  using enum Error::Kind;
  const auto one = [](std::string_view shape, std::string_view offsets) {
    return "{" + entry("a", shape, offsets) + "}";
  };
  check_safetensors_refused(one("[3]", "[0, 8]"), format, "a: the shape takes 12 bytes");
  check_safetensors_refused(one("[1]", "[4, 8]"), format, "starts at byte 4");
  check_safetensors_refused(one("[1]", "[0, 4]"), format, "take 4 bytes, but 8");
  check_safetensors_refused(one("[2]", "[8, 0]"), format, "in order");
  check_safetensors_refused(one("[2.0]", "[0, 8]"), format, "a.shape[0]: expected an integer");
  check_safetensors_refused(one("[1000000000000]", "[0, 4000000000000]"), format, "but 8 follow");
  check_safetensors_refused(one("[4294967296, 4294967296]", "[0, 0]"), format, "no tensor can");
  const std::string first = entry("a", "[2]", "[0, 8]");
  check_safetensors_refused("{" + first + "," + first + "}", format, "twice");
  check_safetensors_refused("{" + first + "," + entry("b", "[2]", "[0, 8]") + "}", format,
                            "starts at byte 0");
  check_safetensors_refused(R"({"a": {"dtype": "F8_E4M3"}})", unsupported, "F8_E4M3");
  check_safetensors_refused(std::string(100000, '['), resource, "nests more than 64");
  check_refused([] { read_safetensors(npy_fixture("f32")); }, format, "not a safetensors file");
}

TEST_CASE("tensor files: what a format cannot hold is refused") {
  const ScratchFolder folder;
  Array half = read_npy(npy_fixture("f16"));
  half.dtype = DType::bf16;
  const Array wide = read_npy(npy_fixture("c128"));
  const fs::path path = folder / "a";
  check_refused([&] { write_npy(path, half); }, Error::Kind::dtype, "no bf16");
  check_refused([&] { write_safetensors(path, {{"z", wide}}); }, Error::Kind::dtype, "c128");
  for (const char* name : {"__metadata__", "\xff"}) {
    check_refused([&] { write_safetensors(path, {{name, half}}); }, Error::Kind::argument,
                  "cannot name");
  }
  check_refused([&] { write_npy(path / "b", wide); }, Error::Kind::io, "cannot write");
  CHECK(fs::is_empty(folder.path()));
}

TEST_CASE("files: a write appears whole or not at all") {
  const ScratchFolder folder;
  const fs::path path = folder.write("a", "old");
  {
    OutputFile abandoned(path);
    abandoned.write(std::string(100000, 'x'));
    CHECK(contents_of(path) == "old");
  }
  CHECK(contents_of(path) == "old");
  CHECK(std::distance(fs::directory_iterator(folder.path()), {}) == 1);

  fs::permissions(path, fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink(path, folder / "link");
  write_text(folder / "link", "new");
  CHECK(read_text(path, 3) == "new");
  CHECK(fs::is_symlink(folder / "link"));
  CHECK(fs::status(path).permissions() == (fs::perms::owner_read | fs::perms::owner_write));
  check_refused([&] { read_text(path, 2); }, Error::Kind::resource, "limit of 2 bytes");
}

}  // namespace
}  // namespace frit::runtime
