// Tensors in files.

#include "frontend/tensor/files.h"

#include <frit/io.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "frontend/python/values.h"
#include "runtime/io/npz.h"
#include "runtime/io/shards.h"

namespace frit::python {
namespace {

/// The tensors, and the reason for each one that frit cannot hold.
template <frontend::FileReader read>
auto load_named(const std::string& path, const std::vector<std::string>& names) {
  runtime::StoredTensors stored =
      without_gil([&] { return frontend::read_named(read, path, names); });
  nb::dict tensors;
  for (auto& [name, array] : stored.arrays) {
    tensors[nb::cast(name)] = wrap_tensor(frontend::make_tensor(std::move(array)));
  }
  return std::pair(tensors, std::move(stored.unreadable));
}

}  // namespace

void bind_files(nb::module_& module) {
  module.def("load_npy", [](const std::string& path) { return wrap_tensor(load_npy(path)); });
  module.def("save_npy", [](const std::string& path, nb::handle tensor) {
    save_npy(path, need_tensor(tensor).tensor);
  });
  module.def("load_npz", load_named<runtime::read_npz>);
  module.def("load_safetensors", load_named<runtime::read_checkpoint>);
  module.def("save_safetensors", [](const std::string& path, const nb::dict& given) {
    NamedTensors tensors;
    for (const auto [name, tensor] : given) {
      tensors.emplace(nb::cast<std::string>(name), need_tensor(tensor).tensor);
    }
    save_safetensors(path, tensors);
  });
}

}  // namespace frit::python
