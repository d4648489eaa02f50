// The parts of MIOpen that frit uses. Its fastest solution is Winograd's, which it refuses to run.

#include <algorithm>

#include "entry_points.h"
#include "runtime/eager/elements.h"
#include "values.h"

using namespace frit::testing::mock;

namespace {

using frit::DType;
using frit::runtime::Array;
using frit::testing::MockMachine;

constexpr int bad_parameter = 3;
constexpr int not_implemented = 6;
constexpr std::size_t workspace_bytes = 1000;

struct Handle {
  void* stream = nullptr;
};
struct Windows {
  Convolution geometry;
  int groups = 1;
};
struct Solution {
  float time;
  std::size_t workspace;
  std::uint64_t id;
  int algorithm;
};
/// The images, the filters and the feature maps.
using Tensors = std::array<const Array*, 3>;

template <class Object>
void create(MockMachine& /*machine*/, Object** made) {
  *made = new Object;
}
template <class Object>
void destroy(MockMachine& /*machine*/, Object* old) {
  delete old;
}
void set_stream(MockMachine& /*machine*/, Handle* handle, void* stream) {
  handle->stream = stream;
}
void set_tensor(MockMachine& /*machine*/, Array* tensor, int type, int rank, const int* sizes,
                const int* strides) {
  const std::map<int, DType> dtypes{{0, DType::f16}, {1, DType::f32}, {5, DType::bf16}};
  require(dtypes.contains(type) && *std::min_element(sizes, sizes + rank) > 0, bad_parameter);
  *tensor = {dtypes.at(type), {sizes, sizes + rank}, {strides, strides + rank}};
}
void set_windows(MockMachine& /*machine*/, Windows* windows, int rank, const int* padding,
                 const int* strides, const int* dilations, int mode) {
  require(mode == 0, bad_parameter);
  const Index both(padding, padding + rank);
  *windows = {{{strides, strides + rank}, {dilations, dilations + rank}, both, both}};
}
void set_groups(MockMachine& /*machine*/, Windows* windows, int groups) {
  windows->groups = groups;
}
void set_attribute(MockMachine& /*machine*/, int attribute, int value) {
  require(attribute == 1 && (value == 0 || value == 1), bad_parameter);
}

void check(const Windows& windows, Tensors tensors) {
  const auto [images, filters, maps] = tensors;
  require(windows.geometry.fits(images->sizes, filters->sizes, maps->sizes) &&
              images->sizes[1] == windows.groups * filters->sizes[1],
          bad_parameter);
  for (const Array* each : tensors) {
    require(each->dtype == images->dtype && is_packed(*each, false), not_implemented);
  }
}

void find(MockMachine& /*machine*/, Windows* windows, Tensors tensors, std::size_t most,
          std::size_t* count, Solution* solutions) {
  check(*windows, tensors);
  require(most >= 2, bad_parameter);
  solutions[0] = {1, 0, 11, 3};
  solutions[1] = {2, workspace_bytes, 22, 5};
  *count = 2;
}

void execute(MockMachine& machine, Handle* handle, Windows* windows, Tensors tensors,
             std::array<void*, 3> addresses, std::size_t wanted, void* workspace, std::size_t bytes,
             std::uint64_t id) {
  check(*windows, tensors);
  require(id == 22 && bytes >= workspace_bytes && is_on_device(machine, workspace, bytes),
          bad_parameter);
  std::array<Array, 3> arrays;
  for (std::size_t index = 0; index < arrays.size(); ++index) {
    Array& array = arrays[index] = *tensors[index];
    array.data = static_cast<std::byte*>(addresses[index]);
    require(is_on_device(machine, array.data, byte_range(array).end), bad_parameter);
  }
  machine.enqueue(handle->stream, [=, geometry = windows->geometry] {
    std::array values{Values::read(arrays[0]), Values::read(arrays[1]), Values::read(arrays[2])};
    geometry.compute(values, wanted);
    frit::runtime::eager::write_elements(arrays[wanted], values[wanted].elements);
  });
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses, readability-identifier-naming)
// clang-format off
#define MIOPEN(name, ...) ENTRY(hip, anywhere, miopen##name, __VA_ARGS__)
// The last three arguments are x, w and y, in the order of the function's parameters.
#define DIRECTION(name, wanted, first, second, result)                                           \
  MIOPEN(Convolution##name##GetSolution, find,                                                   \
         (Handle*, Array* first, Array* second, Windows* windows, Array* result,                 \
          std::size_t most, std::size_t* count, Solution* solutions),                            \
         windows, Tensors{x, w, y}, most, count, solutions)                                      \
  MIOPEN(Convolution##name##Immediate, execute,                                                  \
         (Handle* handle, Array* first, void* first##_data, Array* second, void* second##_data,  \
          Windows* windows, Array* result, void* result##_data, void* workspace,                 \
          std::size_t bytes, std::uint64_t id),                                                  \
         handle, windows, Tensors{x, w, y}, std::array{x_data, w_data, y_data}, wanted,          \
         workspace, bytes, id)

MIOPEN(Create, create<Handle>, (Handle** made), made)
MIOPEN(SetStream, set_stream, (Handle* handle, void* stream), handle, stream)
MIOPEN(CreateTensorDescriptor, create<Array>, (Array** made), made)
MIOPEN(DestroyTensorDescriptor, destroy<Array>, (Array* old), old)
MIOPEN(SetTensorDescriptor, set_tensor,
       (Array* tensor, int type, int rank, const int* sizes, const int* strides),
       tensor, type, rank, sizes, strides)
MIOPEN(CreateConvolutionDescriptor, create<Windows>, (Windows** made), made)
MIOPEN(DestroyConvolutionDescriptor, destroy<Windows>, (Windows* old), old)
MIOPEN(InitConvolutionNdDescriptor, set_windows,
       (Windows* windows, int rank, const int* padding, const int* strides, const int* dilations,
        int mode), windows, rank, padding, strides, dilations, mode)
MIOPEN(SetConvolutionGroupCount, set_groups, (Windows* windows, int groups), windows, groups)
MIOPEN(SetConvolutionAttribute, set_attribute, (Windows*, int which, int value), which, value)
DIRECTION(Forward, 2, w, x, y)
DIRECTION(BackwardData, 0, y, w, x)
DIRECTION(BackwardWeights, 1, y, x, w)

extern "C" const char* miopenGetErrorString(int /*status*/) { return "mock failure"; }
// clang-format on
// NOLINTEND(bugprone-macro-parentheses, readability-identifier-naming)
