#include <frit/io.h>

#include <set>

#include "frontend/dispatch/access.h"
#include "frontend/dispatch/devices.h"
#include "frontend/tensor/files.h"
#include "ir/format/json.h"
#include "runtime/io/file_kinds.h"
#include "runtime/io/npy.h"
#include "runtime/io/npz.h"
#include "runtime/io/safetensors.h"
#include "runtime/io/shards.h"

namespace frit {
namespace {

NamedTensors tensors_of(runtime::StoredTensors stored) {
  NamedTensors tensors;
  for (auto& [name, array] : stored.arrays) {
    tensors.emplace(name, frontend::make_tensor(std::move(array)));
  }
  for (const auto& [name, problem] : stored.unreadable) {
    tensors.emplace(name, Tensor());
  }
  return tensors;
}

}  // namespace

runtime::StoredTensors frontend::read_named(FileReader read, const std::string& path,
                                            const std::vector<std::string>& names) {
  const std::set<std::string> wanted(names.begin(), names.end());
  runtime::StoredTensors stored =
      read(path, [&](const std::string& name) { return wanted.empty() || wanted.contains(name); });
  if (!stored.unreadable.empty() && (!names.empty() || stored.arrays.empty())) {
    fail(Error::Kind::unsupported, "{}: {}", path, stored.unreadable.begin()->second);
  }
  for (const std::string& name : names) {
    if (!stored.arrays.contains(name)) {
      fail(Error::Kind::argument, "{}: no tensor is named {}", path, ir::excerpt(name));
    }
  }
  return stored;
}

Tensor load_npy(const std::string& path) {
  return frontend::make_tensor(runtime::read_npy(path));
}

void save_npy(const std::string& path, const Tensor& tensor) {
  runtime::write_npy(path, frontend::moved_to({}, frontend::array_of(tensor)));
}

NamedTensors load_npz(const std::string& path, const std::vector<std::string>& names) {
  return tensors_of(frontend::read_named(runtime::read_npz, path, names));
}

NamedTensors load_safetensors(const std::string& path, const std::vector<std::string>& names) {
  return tensors_of(frontend::read_named(runtime::read_checkpoint, path, names));
}

void save_safetensors(const std::string& path, const NamedTensors& tensors) {
  runtime::refuse_foreign_suffix(path, "a safetensors file", {".safetensors"});
  runtime::NamedArrays arrays;
  for (const auto& [name, tensor] : tensors) {
    arrays.emplace(name, frontend::moved_to({}, frontend::array_of(tensor)));
  }
  runtime::write_safetensors(path, arrays);
}

}  // namespace frit
