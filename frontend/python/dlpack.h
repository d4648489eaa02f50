#pragma once

// DLPack's Python protocol, in both directions. All of it needs the GIL.

#include <frit/tensor.h>
#include <nanobind/nanobind.h>

namespace frit::python {

namespace nb = nanobind;

struct ProducedTensor {
  /// The tensor is read-only unless the producer says otherwise, which takes DLPack 1.
  Tensor tensor;
  /// Whether the producer gave a copy. Such a tensor is read-only, since a write would be lost.
  bool is_copy = false;
};

bool is_dlpack_producer(nb::handle object);
/// On a GPU, the work that the producer has queued precedes frit's.
ProducedTensor import_through_dlpack(nb::handle producer);

/// A capsule that shares the tensor's memory, for consumers that predate DLPack 1.
nb::object unversioned_capsule(const Tensor& tensor);
/// `is_copy` tells the consumer that no one else has the memory.
nb::object versioned_capsule(const Tensor& tensor, bool is_copy);

}  // namespace frit::python
