#include "runtime/io/safetensors.h"

#include <algorithm>
#include <array>
#include <utility>

#include "ir/base/fail.h"
#include "ir/format/json.h"
#include "runtime/io/array_file.h"
#include "runtime/io/file_kinds.h"

namespace frit::runtime {
namespace {

constexpr std::int64_t length_bytes = 8;
constexpr std::string_view metadata_key = "__metadata__";

struct Code {
  DType dtype;
  std::string_view name;
};

constexpr std::array<Code, 14> codes{{
    {DType::boolean, "BOOL"},
    {DType::u8, "U8"},
    {DType::u16, "U16"},
    {DType::u32, "U32"},
    {DType::u64, "U64"},
    {DType::i8, "I8"},
    {DType::i16, "I16"},
    {DType::i32, "I32"},
    {DType::i64, "I64"},
    {DType::f16, "F16"},
    {DType::bf16, "BF16"},
    {DType::f32, "F32"},
    {DType::f64, "F64"},
    {DType::c64, "C64"},
}};

struct Entry {
  std::string name;
  StoredLayout layout;
  /// Counted from the end of the header.
  std::pair<std::int64_t, std::int64_t> range;
  /// Why frit cannot hold the tensor. Empty if it can.
  std::string problem;
};

Entry read_entry(const std::string& name, const ir::Json& json) {
  Entry entry{name};
  const ir::Json dtype = json.at("dtype");
  const auto* code = std::ranges::find(codes, dtype.text(), &Code::name);
  if (code == codes.end()) {
    entry.problem =
        fmt::format("{}: frit has no dtype for {}", dtype.place(), ir::excerpt(dtype.text()));
    if (!json.find("data_offsets")) {
      throw Error(Error::Kind::unsupported, entry.problem);
    }
  }
  for (const ir::Json& size : json.at("shape").elements(ir::max_rank)) {
    entry.layout.sizes.push_back(size.integer());
  }

  const std::vector<ir::Json> offsets = json.at("data_offsets").elements(2);
  if (offsets.size() != 2 || offsets[0].integer() < 0 ||
      offsets[1].integer() < offsets[0].integer()) {
    json.refuse("data_offsets must be a start and an end, in order");
  }
  entry.range = {offsets[0].integer(), offsets[1].integer()};
  if (code == codes.end()) {
    return entry;
  }
  entry.layout.dtype = code->dtype;
  const std::int64_t given = entry.range.second - entry.range.first;
  const std::int64_t needed = stored_bytes(entry.layout.dtype, entry.layout.sizes);
  if (given != needed) {
    json.refuse(fmt::format("the shape takes {} bytes, but data_offsets span {}", needed, given));
  }
  return entry;
}

/// The entries must tile the data exactly, so no file asks for more memory than its own size.
void check_tiling(const std::vector<Entry>& entries, std::int64_t data_bytes) {
  std::int64_t end = 0;
  for (const Entry& entry : entries) {
    if (entry.range.first != end) {
      fail(Error::Kind::format,
           "{} starts at byte {} of the data, but the tensor before ends at {}",
           ir::excerpt(entry.name), entry.range.first, end);
    }
    end = entry.range.second;
  }
  if (end != data_bytes) {
    fail(Error::Kind::format, "the tensors take {} bytes, but {} follow the header", end,
         data_bytes);
  }
}

struct Header {
  ir::Json json;
  /// Where the tensors begin.
  std::int64_t end;
};

Header read_header(const InputFile& file) {
  const std::uint64_t length = from_little_endian(file.read(0, length_bytes));
  if (length > ir::max_json_bytes) {
    fail(Error::Kind::format,
         "not a safetensors file, or past the limit: it claims a header of {} bytes, above {}",
         length, ir::max_json_bytes);
  }
  const auto count = static_cast<std::int64_t>(length);
  return {ir::Json::parse(file.read(length_bytes, count)), length_bytes + count};
}

Metadata metadata_in(const ir::Json& header) {
  Metadata metadata;
  if (const std::optional<ir::Json> texts = header.find(std::string(metadata_key))) {
    for (const std::string& key : texts->keys()) {
      metadata.emplace(key, texts->at(key).text());
    }
  }
  return metadata;
}

StoredTensors read_arrays(const InputFile& file, const Wanted& is_wanted, Metadata* metadata) {
  const auto [header, start] = read_header(file);
  if (metadata != nullptr) {
    metadata->merge(metadata_in(header));
  }
  std::vector<Entry> entries;
  for (const std::string& name : header.keys()) {
    if (name != metadata_key) {
      entries.push_back(read_entry(name, header.at(name)));
    }
  }
  std::ranges::sort(entries, {}, &Entry::range);
  check_tiling(entries, file.size() - start);

  std::erase_if(entries, [&](const Entry& entry) { return !is_wanted(entry.name); });
  StoredTensors tensors;
  for (const Entry& entry : entries) {
    if (entry.problem.empty()) {
      tensors.arrays[entry.name] = read_elements(file, start + entry.range.first, entry.layout);
    } else {
      tensors.unreadable[entry.name] = entry.problem;
    }
  }
  return tensors;
}

std::string describe(const std::string& name, const Array& array, std::int64_t begin,
                     std::int64_t end) {
  const auto* code = std::ranges::find(codes, array.dtype, &Code::dtype);
  if (code == codes.end()) {
    fail(Error::Kind::dtype, "{} is {}, which safetensors lacks; use .npy, or convert the tensor",
         ir::excerpt(name), name_of(array.dtype));
  }
  const std::string key = ir::quote(name);
  if (name == metadata_key || ir::Json::parse(key).text() != name) {
    fail(Error::Kind::argument, "{} cannot name a tensor: names are UTF-8, and {} is reserved",
         ir::excerpt(name), metadata_key);
  }
  std::string shape;
  for (const std::int64_t size : array.sizes) {
    shape += fmt::format("{}{}", shape.empty() ? "" : ",", size);
  }
  return fmt::format(R"({}:{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})", key, code->name,
                     shape, begin, end);
}

std::string describe(const Metadata& metadata) {
  std::string members;
  for (const auto& [key, text] : metadata) {
    members += fmt::format("{}{}:{}", members.empty() ? "" : ",", ir::quote(key), ir::quote(text));
  }
  return members.empty() ? "" : fmt::format(R"("{}":{{{}}})", metadata_key, members);
}

void write_arrays(const std::filesystem::path& path, const NamedArrays& arrays,
                  const Metadata& metadata) {
  // With the widest elements first, every tensor is aligned for readers that map the file.
  std::vector<const NamedArrays::value_type*> order;
  for (const auto& named : arrays) {
    order.push_back(&named);
  }
  std::ranges::stable_sort(order, std::greater(),
                           [](const auto* named) { return size_of(named->second.dtype); });

  std::string members = describe(metadata);
  std::int64_t offset = 0;
  for (const auto* named : order) {
    const auto& [name, array] = *named;
    const std::int64_t end = offset + stored_bytes(array.dtype, array.sizes);
    members += (members.empty() ? "" : ",") + describe(name, array, offset, end);
    offset = end;
  }
  std::string header = "{" + members + "}";
  header.append(-header.size() % length_bytes, ' ');
  if (header.size() > ir::max_json_bytes) {
    fail(Error::Kind::resource, "the header would take {} bytes; the limit is {}", header.size(),
         ir::max_json_bytes);
  }

  OutputFile file(path);
  file.write(to_little_endian(header.size(), length_bytes) + header);
  for (const auto* named : order) {
    write_elements(file, named->second);
  }
  file.commit();
}

}  // namespace

StoredTensors read_safetensors(const std::filesystem::path& path, const Wanted& is_wanted,
                               Metadata* metadata) {
  StoredTensors tensors;
  naming_wrong_kinds(path, "a safetensors file", {".safetensors"}, [&] {
    with_path(path, [&] { tensors = read_arrays(InputFile(path), is_wanted, metadata); });
  });
  return tensors;
}

NamedArrays read_safetensors(const std::filesystem::path& path, Metadata* metadata) {
  StoredTensors tensors = read_safetensors(path, [](const std::string&) { return true; }, metadata);
  if (!tensors.unreadable.empty()) {
    fail(Error::Kind::unsupported, "{}: {}", path.string(), tensors.unreadable.begin()->second);
  }
  return std::move(tensors.arrays);
}

Metadata read_safetensors_metadata(const std::filesystem::path& path) {
  Metadata metadata;
  with_path(path, [&] { metadata = metadata_in(read_header(InputFile(path)).json); });
  return metadata;
}

void write_safetensors(const std::filesystem::path& path, const NamedArrays& arrays,
                       const Metadata& metadata) {
  with_path(path, [&] { write_arrays(path, arrays, metadata); });
}

}  // namespace frit::runtime
