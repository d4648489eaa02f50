#include <frit/io.h>

#include "frontend/dispatch/access.h"
#include "frontend/dispatch/devices.h"
#include "runtime/io/file_kinds.h"
#include "runtime/io/npy.h"
#include "runtime/io/safetensors.h"

namespace frit {

Tensor load_npy(const std::string& path) {
  return frontend::make_tensor(runtime::read_npy(path));
}

void save_npy(const std::string& path, const Tensor& tensor) {
  runtime::write_npy(path, frontend::moved_to({}, frontend::array_of(tensor)));
}

NamedTensors load_safetensors(const std::string& path) {
  NamedTensors tensors;
  for (auto& [name, array] : runtime::read_safetensors(path)) {
    tensors.emplace(name, frontend::make_tensor(std::move(array)));
  }
  return tensors;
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
