#include "frontend/model/model_file.h"

#include <algorithm>
#include <map>
#include <span>

#include "frontend/dispatch/devices.h"
#include "ir/format/interface.h"
#include "ir/format/json.h"
#include "ir/types/layout.h"
#include "runtime/eager/elements.h"
#include "runtime/io/file.h"
#include "runtime/io/file_kinds.h"

namespace frit::frontend {
namespace {

using ir::Interface;
using runtime::Array;

constexpr const char* graph_key = "frit.graph";

/// Safetensors has no c128, so that is stored as pairs of f64.
ir::TensorType stored_type(const ir::TensorType& type) {
  return type.dtype == DType::c128 ? ir::as_parts(type) : type;
}

std::int64_t width_of(DType dtype) {
  return static_cast<std::int64_t>(size_of(dtype));
}

// Reading.

/// Safetensors starts with a length of 64 bits, and JSON has no zero bytes.
bool is_safetensors(const std::filesystem::path& path) {
  std::error_code missing;
  if (!std::filesystem::is_regular_file(path, missing)) {
    return false;
  }
  const runtime::InputFile file(path);
  return file.read(0, std::min<std::int64_t>(file.size(), 8)).find('\0') != std::string::npos;
}

Array find_weight(const runtime::NamedArrays& tensors, const Interface::Weight& weight,
                  ir::TensorType type) {
  const auto found = tensors.find(weight.stored);
  const std::string name = ir::excerpt(weight.stored);
  if (found == tensors.end()) {
    fail(Error::Kind::format, "the graph needs the weight {}, which the file lacks", name);
  }
  const Array& stored = found->second;
  const ir::TensorType wanted = stored_type(type);
  if (stored.dtype != wanted.dtype || (!weight.start && stored.type().sizes != wanted.sizes)) {
    fail(Error::Kind::format, "the graph needs the weight {} to be {}, but the file's is {}", name,
         to_string(wanted), to_string(stored.type()));
  }
  if (!weight.start && !ir::is_contiguous(type)) {
    fail(Error::Kind::format, "the weight {} has strides of its own, so it needs a start", name);
  }
  const std::int64_t start = weight.start.value_or(0);
  const std::int64_t width = width_of(type.dtype);
  const std::int64_t count = stored.numel() * width_of(stored.dtype) / width;
  const runtime::ByteRange range = byte_range(stored.view(type));
  if (start < -range.begin / width || start > count - range.end / width) {
    fail(Error::Kind::format,
         "the sizes {} and strides {}, from element {}, leave the {} elements of the weight {}",
         to_string(type.sizes), to_string(type.strides), start, count, name);
  }
  type.offset = start;
  return stored.view(type);
}

// Writing.

struct Member {
  Interface::Input* input;
  Array array;

  [[nodiscard]] std::byte* begin() const { return array.data + byte_range(array).begin; }
  [[nodiscard]] std::byte* end() const { return array.data + byte_range(array).end; }
};

/// Stores the memory that the members span, with zeros in the gaps between their elements.
Array store_together(std::span<const Member> members, const std::byte* end) {
  const Member& first = members.front();
  const DType dtype = first.array.dtype;
  const std::int64_t width = width_of(dtype);
  const Array stored = Array::allocate(dtype, {(end - first.begin()) / width}, {1});
  std::fill_n(stored.data, stored.numel() * width, std::byte{0});
  for (const Member& member : members) {
    const std::int64_t offset = member.array.data - first.begin();
    if (member.array.dtype != dtype || offset % width != 0) {
      fail(Error::Kind::unsupported,
           "the weights '{}' and '{}' share memory, but not whole elements of one dtype; clone one",
           first.input->name, member.input->name);
    }
    member.input->weight = {first.input->name, offset / width};
    Array copy = member.array;
    copy.data = stored.data + offset;
    runtime::eager::copy_elements(copy, member.array);
  }
  return stored;
}

runtime::NamedArrays store(std::vector<Member> members) {
  // Empty arrays share nothing, wherever they point.
  std::ranges::stable_sort(members, {}, [](const Member& member) {
    return std::pair(member.array.numel() == 0, member.begin());
  });
  runtime::NamedArrays tensors;
  for (auto first = members.begin(); first != members.end();) {
    auto last = first + 1;
    const std::byte* end = first->end();
    for (; last != members.end() && last->array.numel() > 0 && last->begin() < end; ++last) {
      end = std::max<const std::byte*>(end, last->end());
    }
    const std::string& name = first->input->name;
    bool is_plain = ir::is_contiguous(first->array.type());
    for (const Member& member : std::span(first, last)) {
      member.input->weight = {name};
      is_plain = is_plain && member.array.data == first->array.data &&
                 member.array.type() == first->array.type();
    }
    const Array stored = is_plain ? first->array : store_together({first, last}, end);
    tensors.emplace(name, stored.view(stored_type(stored.type())));
    first = last;
  }
  return tensors;
}

ModelFile read_model_or_graph(const std::filesystem::path& path, bool reads_weights) {
  ModelFile model;
  bool holds_weights = false;
  runtime::with_path(path, [&] { holds_weights = is_safetensors(path); });
  runtime::Metadata metadata;
  runtime::NamedArrays tensors;
  if (holds_weights) {
    const auto is_wanted = [reads_weights](const std::string&) { return reads_weights; };
    tensors = runtime::read_safetensors(path, is_wanted, &metadata).arrays;
  } else {
    metadata[graph_key] = runtime::read_text(path, ir::max_json_bytes);
  }
  runtime::with_path(path, [&] {
    if (!metadata.contains(graph_key)) {
      fail(Error::Kind::format, "this safetensors file holds tensors, but no graph of frit's");
    }
    model.saved = ir::from_json(metadata.at(graph_key));
    const ir::Graph& graph = model.saved.graph;
    model.weights.resize(graph.inputs().size());
    for (const Interface::Input& input : model.saved.interface->inputs) {
      if (holds_weights && input.weight && input.placeholder) {
        const ir::TensorType& type = graph.type_of(graph.inputs()[*input.placeholder]);
        model.weights[*input.placeholder] =
            reads_weights ? find_weight(tensors, *input.weight, type) : Array();
      }
    }
  });
  return model;
}

ModelFile read_naming_wrong_kinds(const std::filesystem::path& path, bool reads_weights) {
  ModelFile model;
  runtime::naming_wrong_kinds(path, "a model or a graph", {".safetensors"},
                              [&] { model = read_model_or_graph(path, reads_weights); });
  return model;
}

/// Copies all the bytes that the views span, and points the views at the copy.
void move_together(Device device, std::span<Array* const> views) {
  Array bytes{.dtype = DType::u8, .strides = {1}, .owner = views.front()->owner};
  bytes.device = views.front()->device;
  bytes.data = views.front()->data;
  std::byte* end = bytes.data;
  for (const Array* view : views) {
    bytes.data = std::min(bytes.data, view->data + byte_range(*view).begin);
    end = std::max(end, view->data + byte_range(*view).end);
  }
  bytes.sizes = {end - bytes.data};
  const Array copy = moved_to(device, bytes);
  for (Array* view : views) {
    view->data = copy.data + (view->data - bytes.data);
    view->owner = copy.owner;
    view->device = device;
  }
}

}  // namespace

ModelFile read_model(const std::filesystem::path& path) {
  return read_naming_wrong_kinds(path, /*reads_weights=*/true);
}

ModelFile read_model_outline(const std::filesystem::path& path) {
  return read_naming_wrong_kinds(path, /*reads_weights=*/false);
}

ModelFile moved_to(Device device, ModelFile model) {
  std::map<std::string, std::vector<Array*>> views;
  for (const Interface::Input& input : model.saved.interface->inputs) {
    if (input.weight && input.placeholder && model.weights[*input.placeholder]) {
      views[input.weight->stored].push_back(&model.weights[*input.placeholder].value());
    }
  }
  for (const auto& [stored, arrays] : views) {
    move_together(device, arrays);
  }
  return model;
}

void check_model_path(const std::filesystem::path& path) {
  runtime::refuse_foreign_suffix(path, "a model of frit's", {".frit", ".safetensors"});
  runtime::check_writable(path);
}

void save_model(const std::filesystem::path& path, ModelFile model) {
  ir::SavedGraph& saved = model.saved;
  const auto interface = std::make_shared<Interface>(interface_of(saved));
  std::vector<Member> members;
  for (Interface::Input& input : interface->inputs) {
    if (input.placeholder && model.weights[*input.placeholder]) {
      members.push_back({&input, *model.weights[*input.placeholder]});
    }
  }
  const runtime::NamedArrays tensors = store(std::move(members));

  saved.interface = interface;
  const std::string graph = ir::to_json(saved);
  // A graph that is past the format's limits is refused now, and not where it is deployed.
  runtime::with_path(path, [&] { ir::from_json(graph); });
  runtime::write_safetensors(path, tensors, {{graph_key, graph}});
}

void forget_sources(ir::Graph& graph) {
  for (std::size_t node = 0; node < graph.nodes().size(); ++node) {
    graph.set_source(node, {});
  }
}

}  // namespace frit::frontend
