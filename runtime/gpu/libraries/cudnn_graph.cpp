#include "runtime/gpu/libraries/cudnn_graph.h"

#include <algorithm>
#include <array>

namespace frit::runtime::gpu::cudnn {
namespace {

int type_of(DType dtype) {
  switch (dtype) {
    case DType::f16:
      return DATA_HALF;
    case DType::bf16:
      return DATA_BFLOAT16;
    case DType::f64:
      return DATA_DOUBLE;
    case DType::i32:
      return DATA_INT32;
    case DType::boolean:
      return DATA_BOOLEAN;
    default:
      return DATA_FLOAT;
  }
}

Extents contiguous_strides(const Extents& sizes) {
  Extents strides = sizes;
  std::int64_t stride = 1;
  for (std::size_t axis = sizes.size(); axis-- > 0; stride *= sizes[axis]) {
    strides[axis] = stride;
  }
  return strides;
}

bool meets(const Descriptor& configuration, Demands demands) {
  const Descriptor engine =
      configuration.descriptors(ATTR_ENGINECFG_ENGINE, BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
  std::array<int, 32> notes{};
  const std::int64_t count =
      engine.get(ATTR_ENGINE_NUMERICAL_NOTE, TYPE_NUMERICAL_NOTE, notes.size(), notes.data());
  return std::ranges::none_of(std::span(notes).first(count), [demands](int note) {
    return note == NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
           note == NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION || note == NUMERICAL_NOTE_FFT ||
           note == NUMERICAL_NOTE_WINOGRAD ||
           (note == NUMERICAL_NOTE_TENSOR_CORE && !demands.allows_tensor_cores) ||
           (note == NUMERICAL_NOTE_NONDETERMINISTIC && demands.is_deterministic);
  });
}

/// The descriptor and the attributes of one of a convolution's three operations.
struct ConvolutionAttributes {
  int operation;
  int images;
  int filters;
  int maps;
  int windows;
  int alpha;
  int beta;
};

/// In the order of Convolution::Wanted.
constexpr std::array<ConvolutionAttributes, 3> convolution_attributes{{
    {BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, ATTR_OPERATION_CONVOLUTION_FORWARD_X,
     ATTR_OPERATION_CONVOLUTION_FORWARD_W, ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
     ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
     ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
    {BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR, ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
     ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
     ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
    {BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
     ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY, ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
     ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA, ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA},
}};

}  // namespace

Descriptor::Descriptor(const Api& api, int type) : api_(&api) {
  Api::Descriptor made = nullptr;
  api.create_descriptor(type, &made);
  own_.reset(made, [&api](void* old) { std::ignore = api.destroy_descriptor.status_of(old); });
}

Descriptor& Descriptor::set(int attribute, int type, std::int64_t count, const void* values) {
  api_->set_attribute(handle(), attribute, type, count, values);
  return *this;
}

Descriptor& Descriptor::set(int attribute, std::span<const std::int64_t> integers) {
  return set(attribute, TYPE_INT64, std::ssize(integers), integers.data());
}

Descriptor& Descriptor::set(int attribute, std::span<const Descriptor> others) {
  std::vector<Api::Descriptor> handles;
  for (const Descriptor& other : others) {
    handles.push_back(other.handle());
    parts_.push_back(std::make_shared<Descriptor>(other));
  }
  return set(attribute, TYPE_BACKEND_DESCRIPTOR, std::ssize(handles),
             static_cast<void*>(handles.data()));
}

Descriptor& Descriptor::finalize() {
  api_->finalize(handle());
  return *this;
}

std::int64_t Descriptor::get(int attribute, int type, std::int64_t count, void* values) const {
  std::int64_t found = 0;
  api_->get_attribute(handle(), attribute, type, count, &found, values);
  return std::min(found, count);
}

std::vector<Descriptor> Descriptor::descriptors(int attribute, int type, int count) const {
  std::vector<Descriptor> found;
  std::vector<Api::Descriptor> handles;
  while (std::ssize(found) < count) {
    handles.push_back(found.emplace_back(*api_, type).handle());
    found.back().parts_.push_back(std::make_shared<Descriptor>(*this));
  }
  const std::int64_t filled =
      get(attribute, TYPE_BACKEND_DESCRIPTOR, count, static_cast<void*>(handles.data()));
  found.erase(found.begin() + filled, found.end());
  return found;
}

Tensor Graph::tensor(DType dtype, const Extents& sizes, Extents strides, Binding binding) {
  if (strides.empty()) {
    strides = contiguous_strides(sizes);
  }
  bindings_.push_back(binding);
  Descriptor made(api_, BACKEND_TENSOR_DESCRIPTOR);
  made.set(ATTR_TENSOR_DATA_TYPE, TYPE_DATA_TYPE, type_of(dtype))
      .set(ATTR_TENSOR_DIMENSIONS, sizes)
      .set(ATTR_TENSOR_STRIDES, strides)
      .set(ATTR_TENSOR_UNIQUE_ID, std::ssize(bindings_))
      .set(ATTR_TENSOR_BYTE_ALIGNMENT, std::int64_t{Work::alignment})
      .set(ATTR_TENSOR_IS_VIRTUAL, TYPE_BOOLEAN, binding.place == Place::nowhere)
      .set(ATTR_TENSOR_IS_BY_VALUE, TYPE_BOOLEAN, binding.place == Place::number)
      .finalize();
  return {made, dtype, sizes, strides};
}

Tensor Graph::argument(DType dtype, const Extents& sizes, const Extents& strides) {
  return tensor(dtype, sizes, strides, {Place::argument});
}

Tensor Graph::temporary(const Extents& sizes) {
  constexpr std::size_t alignment = 256;
  const std::size_t bytes = sizeof(float) * sizes[0] * contiguous_strides(sizes)[0];
  const std::size_t offset = temporary_bytes_;
  temporary_bytes_ += bytes + (-bytes % alignment);
  return tensor(DType::f32, sizes, {}, {.place = Place::workspace, .offset = offset});
}

Tensor Graph::between(DType dtype, const Extents& sizes, const Extents& strides) {
  return tensor(dtype, sizes, strides, {Place::nowhere});
}

Tensor Graph::number(float value) {
  return tensor(DType::f32, {1, 1, 1, 1}, {}, {.place = Place::number, .number = value});
}

Tensor Graph::pointwise(int mode, const std::vector<Tensor>& operands, Tensor result,
                        std::optional<std::int64_t> axis) {
  Descriptor function(api_, BACKEND_POINTWISE_DESCRIPTOR);
  function.set(ATTR_POINTWISE_MODE, TYPE_POINTWISE_MODE, mode)
      .set(ATTR_POINTWISE_MATH_PREC, TYPE_DATA_TYPE,
           result.dtype == DType::boolean ? DATA_BOOLEAN : DATA_FLOAT);
  if (axis) {
    function.set(ATTR_POINTWISE_AXIS, *axis);
  }
  Descriptor& made = operations_.emplace_back(api_, BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  made.set(ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function.finalize());
  constexpr std::array ports{ATTR_OPERATION_POINTWISE_XDESC, ATTR_OPERATION_POINTWISE_BDESC,
                             ATTR_OPERATION_POINTWISE_TDESC};
  for (std::size_t index = 0; index < operands.size(); ++index) {
    made.set(ports.at(index), operands[index].descriptor);
  }
  made.set(ATTR_OPERATION_POINTWISE_YDESC, result.descriptor).finalize();
  return result;
}

Tensor Graph::reduce(int mode, const Tensor& operand, Tensor result) {
  Descriptor function(api_, BACKEND_REDUCTION_DESCRIPTOR);
  function.set(ATTR_REDUCTION_COMP_TYPE, TYPE_DATA_TYPE, DATA_FLOAT)
      .set(ATTR_REDUCTION_OPERATOR, TYPE_REDUCTION_OPERATOR_TYPE, mode);
  operations_.emplace_back(api_, BACKEND_OPERATION_REDUCTION_DESCRIPTOR)
      .set(ATTR_OPERATION_REDUCTION_DESC, function.finalize())
      .set(ATTR_OPERATION_REDUCTION_XDESC, operand.descriptor)
      .set(ATTR_OPERATION_REDUCTION_YDESC, result.descriptor)
      .finalize();
  return result;
}

Tensor Graph::matmul(const Tensor& left, const Tensor& right, Tensor result) {
  Descriptor function(api_, BACKEND_MATMUL_DESCRIPTOR);
  function.set(ATTR_MATMUL_COMP_TYPE, TYPE_DATA_TYPE, DATA_FLOAT);
  operations_.emplace_back(api_, BACKEND_OPERATION_MATMUL_DESCRIPTOR)
      .set(ATTR_OPERATION_MATMUL_DESC, function.finalize())
      .set(ATTR_OPERATION_MATMUL_ADESC, left.descriptor)
      .set(ATTR_OPERATION_MATMUL_BDESC, right.descriptor)
      .set(ATTR_OPERATION_MATMUL_CDESC, result.descriptor)
      .finalize();
  return result;
}

Tensor Graph::transposed(const Tensor& operand, DType dtype) {
  const auto swapped = [](Extents extents) {
    std::swap(extents.end()[-2], extents.back());
    return extents;
  };
  Tensor result = between(dtype, swapped(operand.sizes), swapped(operand.strides));
  operations_.emplace_back(api_, BACKEND_OPERATION_RESHAPE_DESCRIPTOR)
      .set(ATTR_OPERATION_RESHAPE_XDESC, operand.descriptor)
      .set(ATTR_OPERATION_RESHAPE_YDESC, result.descriptor)
      .finalize();
  return result;
}

// cuDNN tells the number of groups from the channels of the images and of the filters.
void Graph::convolution(const Convolution& given) {
  const bool is_f64 = given.images.dtype == DType::f64;
  Descriptor windows(api_, BACKEND_CONVOLUTION_DESCRIPTOR);
  windows.set(ATTR_CONVOLUTION_COMP_TYPE, TYPE_DATA_TYPE, is_f64 ? DATA_DOUBLE : DATA_FLOAT)
      .set(ATTR_CONVOLUTION_CONV_MODE, TYPE_CONVOLUTION_MODE, CROSS_CORRELATION)
      .set(ATTR_CONVOLUTION_SPATIAL_DIMS, std::ssize(given.strides))
      .set(ATTR_CONVOLUTION_PRE_PADDINGS, given.padding_before)
      .set(ATTR_CONVOLUTION_POST_PADDINGS, given.padding_after)
      .set(ATTR_CONVOLUTION_DILATIONS, given.dilations)
      .set(ATTR_CONVOLUTION_FILTER_STRIDES, given.strides);
  const ConvolutionAttributes& names = convolution_attributes[static_cast<int>(given.wanted)];
  Descriptor& made = operations_.emplace_back(api_, names.operation);
  // A lone convolution of halves must give halves. Only the engines that fuse an operation after
  // it can store its sums, so they get one that does nothing.
  const bool gives_sums =
      given.images.dtype != given.filters.dtype || given.images.dtype != given.maps.dtype;
  std::optional<std::pair<Tensor, Tensor>> sums_and_result;
  for (const auto& [attribute, array] :
       {std::pair(names.images, &given.images), std::pair(names.filters, &given.filters),
        std::pair(names.maps, &given.maps)}) {
    Tensor port = argument(array->dtype, array->sizes, array->strides);
    if (gives_sums && array->dtype == DType::f32) {
      port = sums_and_result.emplace(between(port.dtype, port.sizes, port.strides), port).first;
    }
    made.set(attribute, port.descriptor);
  }
  if (is_f64) {
    made.set(names.alpha, TYPE_DOUBLE, 1.0).set(names.beta, TYPE_DOUBLE, 0.0);
  } else {
    made.set(names.alpha, TYPE_FLOAT, 1.0F).set(names.beta, TYPE_FLOAT, 0.0F);
  }
  made.set(names.windows, windows.finalize()).finalize();
  if (sums_and_result) {
    pointwise(POINTWISE_IDENTITY, {sums_and_result->first}, sums_and_result->second);
  }
}

std::vector<Descriptor> Graph::configurations(Api::Handle handle, Demands demands,
                                              const Descriptor* device) const {
  constexpr int most_proposals = 32;
  Descriptor graph(api_, BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph.set(ATTR_OPERATIONGRAPH_OPS, operations_);
  if (handle != nullptr) {
    graph.set(ATTR_OPERATIONGRAPH_HANDLE, TYPE_HANDLE, handle);
  }
  graph.finalize();
  std::vector<Descriptor> found;
  for (const int mode : {HEUR_MODE_A, HEUR_MODE_FALLBACK}) {
    Descriptor heuristics(api_, BACKEND_ENGINEHEUR_DESCRIPTOR);
    heuristics.set(ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
        .set(ATTR_ENGINEHEUR_MODE, TYPE_HEUR_MODE, mode);
    if (device != nullptr) {
      heuristics.set(ATTR_ENGINEHEUR_DEVICEPROP, *device);
    }
    if (api_.finalize.status_of(heuristics.handle()) != 0) {
      continue;
    }
    std::ranges::copy_if(heuristics.descriptors(ATTR_ENGINEHEUR_RESULTS,
                                                BACKEND_ENGINECFG_DESCRIPTOR, most_proposals),
                         std::back_inserter(found),
                         [demands](const Descriptor& each) { return meets(each, demands); });
  }
  return found;
}

int Graph::execute(Api::Handle handle, const Descriptor& plan,
                   std::span<std::byte* const> arguments, std::byte* workspace) const {
  std::vector<std::int64_t> ids;
  std::vector<const void*> addresses;
  for (std::int64_t id = 1; const Binding& binding : bindings_) {
    if (binding.place == Place::argument) {
      addresses.push_back(arguments.front());
      arguments = arguments.subspan(1);
    } else if (binding.place == Place::workspace) {
      addresses.push_back(workspace + binding.offset);
    } else if (binding.place == Place::number) {
      addresses.push_back(&binding.number);
    }
    ids.resize(addresses.size(), id++);
  }
  Descriptor pack(api_, BACKEND_VARIANT_PACK_DESCRIPTOR);
  pack.set(ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
      .set(ATTR_VARIANT_PACK_DATA_POINTERS, TYPE_VOID_PTR, std::ssize(addresses),
           static_cast<const void*>(addresses.data()))
      .set(ATTR_VARIANT_PACK_WORKSPACE, TYPE_VOID_PTR, workspace + temporary_bytes_)
      .finalize();
  return api_.execute.status_of(handle, plan.handle(), pack.handle());
}

}  // namespace frit::runtime::gpu::cudnn
