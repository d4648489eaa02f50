#pragma once

// GPU tensors in Python: PyTorch's streams and memory, and DLPack's rules for streams.

#include <frit/tensor.h>
#include <nanobind/nanobind.h>

#include <cstdint>

namespace frit::python {

namespace nb = nanobind;

/// From now on, work for GPUs of this kind goes to PyTorch's current stream, and their memory comes
/// from its allocator. It is called whenever such a tensor crosses between the two.
void borrow_from_torch(Device::Kind kind);

/// The stream that frit's work goes to, as DLPack's protocol numbers it.
std::intptr_t dlpack_stream(Device gpu);

void bind_devices(nb::module_& module);

}  // namespace frit::python
