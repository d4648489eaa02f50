// cuDNN's graph API, as an interpreter of the graph that it is given. Its best engines are ones
// that frit must pass over, and they refuse to run. Its constants are frit's own, which another
// test compares with the header.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>
#include <set>

#include "entry_points.h"
#include "runtime/eager/elements.h"
#include "runtime/gpu/libraries/cudnn_api.h"
#include "values.h"

using namespace frit::testing::mock;

namespace {

using namespace frit::runtime::gpu::cudnn;
namespace eager = frit::runtime::eager;
using frit::DType;
using frit::runtime::Array;
using frit::testing::MockMachine;

constexpr int bad_parameter = 2000;

struct Handle {
  void* stream = nullptr;
};

/// A descriptor holds copies of those that it is given.
struct Object {
  int type = 0;
  bool is_final = false;
  std::map<int, Index> integers;
  std::map<int, double> reals;
  std::map<int, std::vector<Object>> parts;

  [[nodiscard]] const Index& list(int attribute) const {
    require(integers.contains(attribute), bad_parameter);
    return integers.at(attribute);
  }
  [[nodiscard]] std::int64_t integer(int attribute) const { return list(attribute).at(0); }
  [[nodiscard]] const Object& part(int attribute) const {
    require(parts.contains(attribute), bad_parameter);
    return parts.at(attribute).at(0);
  }
};

Array array_of(const Object& tensor) {
  const std::map<std::int64_t, DType> dtypes{
      {DATA_FLOAT, DType::f32}, {DATA_DOUBLE, DType::f64},    {DATA_HALF, DType::f16},
      {DATA_INT32, DType::i32}, {DATA_BFLOAT16, DType::bf16}, {DATA_BOOLEAN, DType::boolean}};
  const Index& sizes = tensor.list(ATTR_TENSOR_DIMENSIONS);
  const Index& strides = tensor.list(ATTR_TENSOR_STRIDES);
  require(sizes.size() == strides.size() && std::ranges::min(sizes) > 0, bad_parameter);
  return {dtypes.at(tensor.integer(ATTR_TENSOR_DATA_TYPE)),
          {sizes.begin(), sizes.end()},
          {strides.begin(), strides.end()}};
}

/// Runs the operations of a graph in order.
class Interpreter {
 public:
  /// The values of tensors that are passed by value have been read already.
  Interpreter(std::map<std::int64_t, std::byte*> addresses, std::map<std::int64_t, Values> known)
      : addresses_(std::move(addresses)), known_(std::move(known)) {}

  void run(const Object& operation) {
    switch (operation.type) {
      case BACKEND_OPERATION_POINTWISE_DESCRIPTOR:
        return pointwise(operation);
      case BACKEND_OPERATION_REDUCTION_DESCRIPTOR:
        return reduce(operation);
      case BACKEND_OPERATION_MATMUL_DESCRIPTOR:
        return matmul(operation);
      case BACKEND_OPERATION_RESHAPE_DESCRIPTOR:
        return reshape(operation);
      case BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR:
        return convolve(
            operation, 2,
            {ATTR_OPERATION_CONVOLUTION_FORWARD_X, ATTR_OPERATION_CONVOLUTION_FORWARD_W,
             ATTR_OPERATION_CONVOLUTION_FORWARD_Y, ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
             ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, ATTR_OPERATION_CONVOLUTION_FORWARD_BETA});
      case BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR:
        return convolve(
            operation, 0,
            {ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
             ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
             ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA});
      default:
        return convolve(
            operation, 1,
            {ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
             ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
             ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
             ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
             ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA});
    }
  }

 private:
  [[nodiscard]] Array in_memory(const Object& tensor) const {
    Array array = array_of(tensor);
    array.data = addresses_.at(tensor.integer(ATTR_TENSOR_UNIQUE_ID));
    return array;
  }

  [[nodiscard]] Values load(const Object& tensor) const {
    const auto found = known_.find(tensor.integer(ATTR_TENSOR_UNIQUE_ID));
    return found != known_.end() ? found->second : Values::read(in_memory(tensor));
  }

  void store(const Object& tensor, const Values& values) {
    if (tensor.integer(ATTR_TENSOR_IS_VIRTUAL) == 0) {
      return eager::write_elements(in_memory(tensor), values.elements);
    }
    const Array layout = array_of(tensor);
    const Array rounded = eager::allocate_contiguous(layout.dtype, layout.sizes);
    eager::write_elements(rounded, values.elements);
    known_[tensor.integer(ATTR_TENSOR_UNIQUE_ID)] = Values::read(rounded);
  }

  void fill(const Object& tensor, const std::function<double(const Index&)>& element) {
    Values values = Values::filled(tensor.list(ATTR_TENSOR_DIMENSIONS), 0);
    for_each_index(values.sizes, [&](const Index& index) { values.at(index) = element(index); });
    store(tensor, values);
  }

  void pointwise(const Object& operation) {
    const Object& function = operation.part(ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
    const Object& result = operation.part(ATTR_OPERATION_POINTWISE_YDESC);
    std::vector<Values> operands;
    for (const int port : {ATTR_OPERATION_POINTWISE_XDESC, ATTR_OPERATION_POINTWISE_BDESC,
                           ATTR_OPERATION_POINTWISE_TDESC}) {
      if (operation.parts.contains(port)) {
        operands.push_back(load(operation.part(port)));
      }
    }
    const Index& sizes = result.list(ATTR_TENSOR_DIMENSIONS);
    const std::int64_t mode = function.integer(ATTR_POINTWISE_MODE);
    fill(result, [&](const Index& index) -> double {
      const auto x = [&](std::size_t operand) { return operands.at(operand).at(index, &sizes); };
      switch (mode) {
        case POINTWISE_ADD:
          return x(0) + x(1);
        case POINTWISE_SUB:
          return x(0) - x(1);
        case POINTWISE_MUL:
          return x(0) * x(1);
        case POINTWISE_DIV:
          return x(0) / x(1);
        case POINTWISE_EXP:
          return std::exp(x(0));
        case POINTWISE_LOG:
          return std::log(x(0));
        case POINTWISE_CMP_GE:
          return x(0) >= x(1) ? 1 : 0;
        case POINTWISE_BINARY_SELECT:
          return x(2) != 0 ? x(0) : x(1);
        case POINTWISE_GEN_INDEX:
          return static_cast<double>(index.at(function.integer(ATTR_POINTWISE_AXIS)));
        default:
          require(mode == POINTWISE_IDENTITY, bad_parameter);
          return x(0);
      }
    });
  }

  void reduce(const Object& operation) {
    const bool is_sum =
        operation.part(ATTR_OPERATION_REDUCTION_DESC).integer(ATTR_REDUCTION_OPERATOR) ==
        REDUCE_TENSOR_ADD;
    const Object& result = operation.part(ATTR_OPERATION_REDUCTION_YDESC);
    Values input = load(operation.part(ATTR_OPERATION_REDUCTION_XDESC));
    Values totals = Values::filled(result.list(ATTR_TENSOR_DIMENSIONS), is_sum ? 0 : -HUGE_VAL);
    for_each_index(input.sizes, [&](const Index& index) {
      double& total = totals.at(index, &input.sizes);
      total = is_sum ? total + input.at(index) : std::max(total, input.at(index));
    });
    store(result, totals);
  }

  void matmul(const Object& operation) {
    const Object& result = operation.part(ATTR_OPERATION_MATMUL_CDESC);
    Values left = load(operation.part(ATTR_OPERATION_MATMUL_ADESC));
    Values right = load(operation.part(ATTR_OPERATION_MATMUL_BDESC));
    const Index& sizes = result.list(ATTR_TENSOR_DIMENSIONS);
    const std::int64_t depth = left.sizes[3];
    require(left.sizes == Index{sizes[0], sizes[1], sizes[2], right.sizes[2]} &&
                right.sizes[3] == sizes[3],
            bad_parameter);
    fill(result, [&](const Index& at) {
      const double* const row = &left.at({at[0], at[1], at[2], 0});
      const double* const column = &right.at({at[0], at[1] * right.sizes[1] / sizes[1], 0, at[3]});
      double total = 0;
      for (std::int64_t step = 0; step < depth; ++step) {
        total += row[step] * column[step * sizes[3]];
      }
      return total;
    });
  }

  /// The result is another view of the memory that the operand's strides describe.
  void reshape(const Object& operation) {
    const Object& operand = operation.part(ATTR_OPERATION_RESHAPE_XDESC);
    const Object& result = operation.part(ATTR_OPERATION_RESHAPE_YDESC);
    const auto offset_in = [](const Object& tensor, const Index& index) {
      return std::inner_product(index.begin(), index.end(),
                                tensor.list(ATTR_TENSOR_STRIDES).begin(), std::int64_t{0});
    };
    Values input = load(operand);
    std::vector<double> memory(input.elements.size());
    for_each_index(input.sizes, [&](const Index& index) {
      memory.at(offset_in(operand, index)) = input.at(index);
    });
    fill(result, [&](const Index& index) { return memory.at(offset_in(result, index)); });
  }

  /// The attributes are those of the images, the filters, the maps, the windows, alpha and beta.
  void convolve(const Object& operation, std::size_t wanted, std::array<int, 6> attributes) {
    const Object& windows = operation.part(attributes[3]);
    const Convolution geometry{
        windows.list(ATTR_CONVOLUTION_FILTER_STRIDES), windows.list(ATTR_CONVOLUTION_DILATIONS),
        windows.list(ATTR_CONVOLUTION_PRE_PADDINGS), windows.list(ATTR_CONVOLUTION_POST_PADDINGS)};
    std::array<Values, 3> values;
    std::array is_in_layout{true, true};
    std::set<DType> stored_dtypes;
    for (std::size_t index = 0; index < values.size(); ++index) {
      const Object& port = operation.part(attributes[index]);
      const Array tensor = array_of(port);
      values[index] =
          index == wanted ? Values::filled(port.list(ATTR_TENSOR_DIMENSIONS), 0) : load(port);
      if (port.integer(ATTR_TENSOR_IS_VIRTUAL) == 0) {
        stored_dtypes.insert(tensor.dtype);
      }
      is_in_layout = {is_in_layout[0] && is_packed(tensor, false),
                      is_in_layout[1] && is_packed(tensor, true)};
    }
    const Object& result = operation.part(attributes[wanted]);
    const bool is_f64 = array_of(result).dtype == DType::f64;
    require(
        (is_in_layout[0] || is_in_layout[1]) && stored_dtypes.size() == 1 &&
            geometry.fits(values[0].sizes, values[1].sizes, values[2].sizes) &&
            windows.integer(ATTR_CONVOLUTION_SPATIAL_DIMS) == std::ssize(geometry.strides) &&
            windows.integer(ATTR_CONVOLUTION_CONV_MODE) == CROSS_CORRELATION &&
            windows.integer(ATTR_CONVOLUTION_COMP_TYPE) == (is_f64 ? DATA_DOUBLE : DATA_FLOAT) &&
            operation.reals.at(attributes[4]) == 1 && operation.reals.at(attributes[5]) == 0,
        bad_parameter);
    geometry.compute(values, wanted);
    store(result, values[wanted]);
  }

  std::map<std::int64_t, std::byte*> addresses_;
  std::map<std::int64_t, Values> known_;
};

void create(MockMachine& /*machine*/, Handle** handle) {
  *handle = new Handle;
}
void set_stream(MockMachine& /*machine*/, Handle* handle, void* stream) {
  handle->stream = stream;
}
void create_descriptor(MockMachine& /*machine*/, int type, Object** made) {
  *made = new Object{type};
}
void destroy_descriptor(MockMachine& /*machine*/, Object* old) {
  delete old;
}

void set_attribute(MockMachine& /*machine*/, Object* object, int attribute, int type,
                   std::int64_t count, const void* values) {
  require(!object->is_final && count > 0, bad_parameter);
  const auto as = [&]<class Value>(Value) {
    return std::span(static_cast<const Value*>(values), count);
  };
  const auto keep = [&](auto list) {
    object->integers[attribute].assign(list.begin(), list.end());
  };
  if (type == TYPE_BACKEND_DESCRIPTOR) {
    for (const Object* part : as(object)) {
      require(part->is_final, bad_parameter);
      object->parts[attribute].push_back(*part);
    }
  } else if (type == TYPE_FLOAT || type == TYPE_DOUBLE) {
    object->reals[attribute] = type == TYPE_FLOAT ? as(0.0F)[0] : as(0.0)[0];
  } else if (type == TYPE_INT64 || type == TYPE_VOID_PTR || type == TYPE_HANDLE) {
    keep(as(std::int64_t{}));
  } else {
    type == TYPE_BOOLEAN ? keep(as(false)) : keep(as(0));
  }
}

void finalize(MockMachine& /*machine*/, Object* object) {
  require(!std::exchange(object->is_final, true), bad_parameter);
  if (object->type == BACKEND_TENSOR_DESCRIPTOR) {
    array_of(*object);
  } else if (object->type == BACKEND_OPERATIONGRAPH_DESCRIPTOR) {
    require(object->integer(ATTR_OPERATIONGRAPH_HANDLE) != 0, bad_parameter);
  } else if (object->type == BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
    require(object->integer(ATTR_EXECUTION_PLAN_HANDLE) != 0, bad_parameter);
  }
}

/// A configuration has one numerical note, and the heuristics' graph.
const Object& graph_of(const Object& plan) {
  return plan.part(ATTR_EXECUTION_PLAN_ENGINE_CONFIG).part(ATTR_ENGINEHEUR_OPERATION_GRAPH);
}
std::int64_t note_of(const Object& plan) {
  return plan.part(ATTR_EXECUTION_PLAN_ENGINE_CONFIG).integer(ATTR_ENGINE_NUMERICAL_NOTE);
}

constexpr int harmless_note = 9;
/// For a graph of one operation, it is more than frit has at hand.
std::int64_t workspace_of(const Object& plan) {
  const bool is_single = graph_of(plan).parts.at(ATTR_OPERATIONGRAPH_OPS).size() == 1;
  return is_single && note_of(plan) == harmless_note ? 33 << 20 : 512;
}

void get_attribute(MockMachine& /*machine*/, Object* object, int attribute, int type,
                   std::int64_t most, std::int64_t* count, void* values) {
  require(object->is_final && most > 0, bad_parameter);
  auto* const* const objects = static_cast<Object**>(values);
  *count = 1;
  if (attribute == ATTR_ENGINEHEUR_RESULTS) {
    *count = 0;
    for (const int note : {NUMERICAL_NOTE_DOWN_CONVERT_INPUTS, NUMERICAL_NOTE_WINOGRAD,
                           NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION, NUMERICAL_NOTE_FFT,
                           NUMERICAL_NOTE_TENSOR_CORE, harmless_note}) {
      require(*count < most && objects[*count]->type == BACKEND_ENGINECFG_DESCRIPTOR);
      *objects[(*count)++] = {BACKEND_ENGINECFG_DESCRIPTOR,
                              true,
                              {{ATTR_ENGINE_NUMERICAL_NOTE, {note}}},
                              {},
                              object->parts};
    }
  } else if (attribute == ATTR_ENGINECFG_ENGINE) {
    require(objects[0]->type == BACKEND_ENGINE_DESCRIPTOR, bad_parameter);
    *objects[0] = {BACKEND_ENGINE_DESCRIPTOR, true, object->integers};
  } else if (attribute == ATTR_ENGINE_NUMERICAL_NOTE && type == TYPE_NUMERICAL_NOTE) {
    *static_cast<int*>(values) = static_cast<int>(object->integer(attribute));
  } else {
    require(attribute == ATTR_EXECUTION_PLAN_WORKSPACE_SIZE && type == TYPE_INT64, bad_parameter);
    *static_cast<std::int64_t*>(values) = workspace_of(*object);
  }
}

void execute(MockMachine& machine, Handle* handle, Object* plan, Object* pack) {
  require(plan->is_final && pack->is_final, bad_parameter);
  std::map<std::int64_t, std::byte*> addresses;
  for (auto address = pack->list(ATTR_VARIANT_PACK_DATA_POINTERS).begin();
       const std::int64_t id : pack->list(ATTR_VARIANT_PACK_UNIQUE_IDS)) {
    addresses[id] = std::bit_cast<std::byte*>(*address++);
  }
  auto* const workspace = std::bit_cast<std::byte*>(pack->integer(ATTR_VARIANT_PACK_WORKSPACE));
  require(is_on_device(machine, workspace, workspace_of(*plan)), bad_parameter);

  const std::vector<Object>& operations = graph_of(*plan).parts.at(ATTR_OPERATIONGRAPH_OPS);
  std::map<std::int64_t, Values> numbers;
  std::set<DType> dtypes;
  for (const Object& operation : operations) {
    for (const auto& [attribute, parts] : operation.parts) {
      const Object& tensor = parts.front();
      if (tensor.type != BACKEND_TENSOR_DESCRIPTOR || tensor.integer(ATTR_TENSOR_IS_VIRTUAL) != 0) {
        continue;
      }
      const std::int64_t id = tensor.integer(ATTR_TENSOR_UNIQUE_ID);
      require(addresses.contains(id), bad_parameter);
      Array array = array_of(tensor);
      array.data = addresses[id];
      dtypes.insert(array.dtype);
      if (tensor.integer(ATTR_TENSOR_IS_BY_VALUE) != 0) {
        numbers[id] = Values::read(array);
      } else {
        const std::int64_t alignment = tensor.integer(ATTR_TENSOR_BYTE_ALIGNMENT);
        require(std::bit_cast<std::int64_t>(array.data) % alignment == 0 &&
                    is_on_device(machine, array.data, byte_range(array).end),
                bad_parameter);
      }
    }
  }
  const bool is_f32 = dtypes == std::set{DType::f32};
  require(note_of(*plan) == (is_f32 ? harmless_note : NUMERICAL_NOTE_TENSOR_CORE), bad_parameter);
  machine.enqueue(handle->stream, [=, bytes = workspace_of(*plan)] {
    Interpreter interpreter(addresses, numbers);
    for (const Object& operation : operations) {
      std::memset(workspace, 0xff, std::min<std::int64_t>(bytes, 4096));
      interpreter.run(operation);
    }
  });
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses, readability-identifier-naming)
// clang-format off
#define CUDNN(name, ...) ENTRY(cuda, in_context, cudnn##name, __VA_ARGS__)
CUDNN(Create, create, (Handle** handle), handle)
CUDNN(SetStream, set_stream, (Handle* handle, void* stream), handle, stream)
CUDNN(BackendCreateDescriptor, create_descriptor, (int type, Object** made), type, made)
CUDNN(BackendDestroyDescriptor, destroy_descriptor, (Object* old), old)
CUDNN(BackendSetAttribute, set_attribute,
      (Object* object, int attribute, int type, std::int64_t count, const void* values),
      object, attribute, type, count, values)
CUDNN(BackendGetAttribute, get_attribute,
      (Object* object, int attribute, int type, std::int64_t most, std::int64_t* count, void* to),
      object, attribute, type, most, count, to)
CUDNN(BackendFinalize, finalize, (Object* object), object)
CUDNN(BackendExecute, execute, (Handle* handle, Object* plan, Object* pack), handle, plan, pack)

extern "C" std::size_t cudnnGetVersion() { return 91900; }
extern "C" const char* cudnnGetErrorString(int /*status*/) { return "mock failure"; }
// clang-format on
// NOLINTEND(bugprone-macro-parentheses, readability-identifier-naming)
