#pragma once

// cuDNN's graph API. A computation is described as a graph of operations, cuDNN's heuristics name
// the engines that can run it, and an engine is made into a plan.

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "runtime/gpu/libraries/cudnn_api.h"

namespace frit::runtime::gpu::cudnn {

/// Every object of the graph API is one of these. Its methods raise if cuDNN refuses them.
class Descriptor {
 public:
  Descriptor(const Api& api, int type);

  Descriptor& set(int attribute, int type, std::int64_t count, const void* values);
  /// An enumerator, a flag or a handle, as `type` says.
  template <class Value>
  Descriptor& set(int attribute, int type, Value value) {
    return set(attribute, type, 1, static_cast<const void*>(&value));
  }
  Descriptor& set(int attribute, std::span<const std::int64_t> integers);
  Descriptor& set(int attribute, std::int64_t integer) { return set(attribute, {&integer, 1}); }
  /// This one keeps the others alive.
  Descriptor& set(int attribute, std::span<const Descriptor> others);
  Descriptor& set(int attribute, const Descriptor& other) { return set(attribute, {&other, 1}); }
  Descriptor& finalize();

  /// Reads at most `count` values, and says how many there were.
  std::int64_t get(int attribute, int type, std::int64_t count, void* values) const;
  /// At most `count` descriptors, of the given type.
  [[nodiscard]] std::vector<Descriptor> descriptors(int attribute, int type, int count) const;

  [[nodiscard]] Api::Descriptor handle() const { return own_.get(); }

 private:
  const Api* api_;
  /// Declared first, so that they are destroyed last.
  std::vector<std::shared_ptr<const Descriptor>> parts_;
  std::shared_ptr<void> own_;
};

struct Tensor {
  Descriptor descriptor;
  DType dtype;
  Extents sizes;
  Extents strides;
};

/// Which of cuDNN's engines may serve. None may lower the precision of the operands or the sums,
/// or use Winograd's or Fourier's transform.
struct Demands {
  /// On f32, they mean TF32.
  bool allows_tensor_cores = true;
  bool is_deterministic = false;
};

class Graph {
 public:
  explicit Graph(const Api& api) : api_(api) {}

  /// A tensor in the caller's memory. `execute` takes them in the order in which they were made.
  Tensor argument(DType dtype, const Extents& sizes, const Extents& strides);
  /// A contiguous f32 tensor in the workspace.
  Tensor temporary(const Extents& sizes);
  /// A tensor that is never stored. By default it is contiguous.
  Tensor between(DType dtype, const Extents& sizes, const Extents& strides = {});
  /// An f32 of rank 4.
  Tensor number(float value);

  // Each operation takes the tensor for its result, and gives it back.

  /// `mode` is one of the POINTWISE constants. An index counts along `axis`.
  Tensor pointwise(int mode, const std::vector<Tensor>& operands, Tensor result,
                   std::optional<std::int64_t> axis = {});
  /// `mode` is one of the REDUCE_TENSOR constants.
  Tensor reduce(int mode, const Tensor& operand, Tensor result);
  Tensor matmul(const Tensor& left, const Tensor& right, Tensor result);
  /// A view with the last two axes exchanged.
  Tensor transposed(const Tensor& operand, DType dtype);
  /// Its arguments are the images, the filters and the feature maps.
  void convolution(const Convolution& given);

  /// The engine configurations that cuDNN proposes and that meet the demands, best first. They are
  /// for the handle's device or, with no handle, for the one that `device` describes.
  [[nodiscard]] std::vector<Descriptor> configurations(Api::Handle handle, Demands demands,
                                                       const Descriptor* device = nullptr) const;

  [[nodiscard]] std::size_t temporary_bytes() const { return temporary_bytes_; }
  /// Queues a plan of this graph. The temporaries come first in the workspace. Gives cuDNN's
  /// status.
  [[nodiscard]] int execute(Api::Handle handle, const Descriptor& plan,
                            std::span<std::byte* const> arguments, std::byte* workspace) const;

 private:
  enum class Place : std::uint8_t { argument, workspace, number, nowhere };
  /// Where a tensor is. Its id is its position among the bindings, counted from 1.
  struct Binding {
    Place place;
    std::size_t offset = 0;
    alignas(Work::alignment) float number = 0;
  };

  Tensor tensor(DType dtype, const Extents& sizes, Extents strides, Binding binding);

  const Api& api_;
  std::vector<Binding> bindings_;
  std::vector<Descriptor> operations_;
  std::size_t temporary_bytes_ = 0;
};

}  // namespace frit::runtime::gpu::cudnn
