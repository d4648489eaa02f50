#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/gpu/libraries/entry.h"
#include "runtime/gpu/libraries/work.h"

/// The enumerators that frit uses, without their prefix CUDNN_. They are a list so that a test can
/// compare every one with cuDNN's header.
#define FRIT_CUDNN_CONSTANTS(X)                                   \
  X(ATTR_CONVOLUTION_COMP_TYPE, 100)                              \
  X(ATTR_CONVOLUTION_CONV_MODE, 101)                              \
  X(ATTR_CONVOLUTION_DILATIONS, 102)                              \
  X(ATTR_CONVOLUTION_FILTER_STRIDES, 103)                         \
  X(ATTR_CONVOLUTION_POST_PADDINGS, 104)                          \
  X(ATTR_CONVOLUTION_PRE_PADDINGS, 105)                           \
  X(ATTR_CONVOLUTION_SPATIAL_DIMS, 106)                           \
  X(ATTR_ENGINECFG_ENGINE, 300)                                   \
  X(ATTR_ENGINEHEUR_DEVICEPROP, 204)                              \
  X(ATTR_ENGINEHEUR_MODE, 200)                                    \
  X(ATTR_ENGINEHEUR_OPERATION_GRAPH, 201)                         \
  X(ATTR_ENGINEHEUR_RESULTS, 202)                                 \
  X(ATTR_ENGINE_NUMERICAL_NOTE, 1303)                             \
  X(ATTR_EXECUTION_PLAN_ENGINE_CONFIG, 401)                       \
  X(ATTR_EXECUTION_PLAN_HANDLE, 400)                              \
  X(ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, 402)                      \
  X(ATTR_MATMUL_COMP_TYPE, 1500)                                  \
  X(ATTR_OPERATIONGRAPH_HANDLE, 800)                              \
  X(ATTR_OPERATIONGRAPH_OPS, 801)                                 \
  X(ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, 706)               \
  X(ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA, 707)                \
  X(ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, 708)           \
  X(ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, 710)                  \
  X(ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, 711)                  \
  X(ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, 709)                   \
  X(ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA, 712)             \
  X(ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA, 713)              \
  X(ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC, 714)         \
  X(ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW, 715)                \
  X(ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY, 717)                \
  X(ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, 716)                 \
  X(ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, 700)                \
  X(ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, 701)                 \
  X(ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, 702)            \
  X(ATTR_OPERATION_CONVOLUTION_FORWARD_W, 703)                    \
  X(ATTR_OPERATION_CONVOLUTION_FORWARD_X, 704)                    \
  X(ATTR_OPERATION_CONVOLUTION_FORWARD_Y, 705)                    \
  X(ATTR_OPERATION_MATMUL_ADESC, 1520)                            \
  X(ATTR_OPERATION_MATMUL_BDESC, 1521)                            \
  X(ATTR_OPERATION_MATMUL_CDESC, 1522)                            \
  X(ATTR_OPERATION_MATMUL_DESC, 1523)                             \
  X(ATTR_OPERATION_POINTWISE_BDESC, 752)                          \
  X(ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, 750)                  \
  X(ATTR_OPERATION_POINTWISE_TDESC, 758)                          \
  X(ATTR_OPERATION_POINTWISE_XDESC, 751)                          \
  X(ATTR_OPERATION_POINTWISE_YDESC, 753)                          \
  X(ATTR_OPERATION_REDUCTION_DESC, 1612)                          \
  X(ATTR_OPERATION_REDUCTION_XDESC, 1610)                         \
  X(ATTR_OPERATION_REDUCTION_YDESC, 1611)                         \
  X(ATTR_OPERATION_RESHAPE_XDESC, 2200)                           \
  X(ATTR_OPERATION_RESHAPE_YDESC, 2201)                           \
  X(ATTR_POINTWISE_AXIS, 9)                                       \
  X(ATTR_POINTWISE_MATH_PREC, 1)                                  \
  X(ATTR_POINTWISE_MODE, 0)                                       \
  X(ATTR_REDUCTION_COMP_TYPE, 1601)                               \
  X(ATTR_REDUCTION_OPERATOR, 1600)                                \
  X(ATTR_TENSOR_BYTE_ALIGNMENT, 900)                              \
  X(ATTR_TENSOR_DATA_TYPE, 901)                                   \
  X(ATTR_TENSOR_DIMENSIONS, 902)                                  \
  X(ATTR_TENSOR_IS_BY_VALUE, 908)                                 \
  X(ATTR_TENSOR_IS_VIRTUAL, 907)                                  \
  X(ATTR_TENSOR_STRIDES, 903)                                     \
  X(ATTR_TENSOR_UNIQUE_ID, 906)                                   \
  X(ATTR_VARIANT_PACK_DATA_POINTERS, 1001)                        \
  X(ATTR_VARIANT_PACK_UNIQUE_IDS, 1000)                           \
  X(ATTR_VARIANT_PACK_WORKSPACE, 1003)                            \
  X(BACKEND_CONVOLUTION_DESCRIPTOR, 1)                            \
  X(BACKEND_ENGINECFG_DESCRIPTOR, 3)                              \
  X(BACKEND_ENGINEHEUR_DESCRIPTOR, 4)                             \
  X(BACKEND_ENGINE_DESCRIPTOR, 2)                                 \
  X(BACKEND_EXECUTION_PLAN_DESCRIPTOR, 5)                         \
  X(BACKEND_MATMUL_DESCRIPTOR, 18)                                \
  X(BACKEND_OPERATIONGRAPH_DESCRIPTOR, 15)                        \
  X(BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR, 12)   \
  X(BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR, 11) \
  X(BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, 10)         \
  X(BACKEND_OPERATION_MATMUL_DESCRIPTOR, 19)                      \
  X(BACKEND_OPERATION_POINTWISE_DESCRIPTOR, 13)                   \
  X(BACKEND_OPERATION_REDUCTION_DESCRIPTOR, 22)                   \
  X(BACKEND_OPERATION_RESHAPE_DESCRIPTOR, 31)                     \
  X(BACKEND_POINTWISE_DESCRIPTOR, 0)                              \
  X(BACKEND_REDUCTION_DESCRIPTOR, 21)                             \
  X(BACKEND_TENSOR_DESCRIPTOR, 17)                                \
  X(BACKEND_VARIANT_PACK_DESCRIPTOR, 16)                          \
  X(CROSS_CORRELATION, 1)                                         \
  X(DATA_BFLOAT16, 9)                                             \
  X(DATA_BOOLEAN, 11)                                             \
  X(DATA_DOUBLE, 1)                                               \
  X(DATA_FLOAT, 0)                                                \
  X(DATA_HALF, 2)                                                 \
  X(DATA_INT32, 4)                                                \
  X(HEUR_MODE_A, 3)                                               \
  X(HEUR_MODE_FALLBACK, 2)                                        \
  X(NUMERICAL_NOTE_DOWN_CONVERT_INPUTS, 1)                        \
  X(NUMERICAL_NOTE_FFT, 3)                                        \
  X(NUMERICAL_NOTE_NONDETERMINISTIC, 4)                           \
  X(NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION, 2)                \
  X(NUMERICAL_NOTE_TENSOR_CORE, 0)                                \
  X(NUMERICAL_NOTE_WINOGRAD, 5)                                   \
  X(POINTWISE_ADD, 0)                                             \
  X(POINTWISE_BINARY_SELECT, 601)                                 \
  X(POINTWISE_CMP_GE, 303)                                        \
  X(POINTWISE_DIV, 6)                                             \
  X(POINTWISE_EXP, 13)                                            \
  X(POINTWISE_GEN_INDEX, 501)                                     \
  X(POINTWISE_IDENTITY, 21)                                       \
  X(POINTWISE_LOG, 15)                                            \
  X(POINTWISE_MUL, 1)                                             \
  X(POINTWISE_SUB, 9)                                             \
  X(REDUCE_TENSOR_ADD, 0)                                         \
  X(REDUCE_TENSOR_MAX, 3)                                         \
  X(STATUS_INTERNAL_ERROR, 4000)                                  \
  X(STATUS_NOT_SUPPORTED, 3000)                                   \
  X(TYPE_BACKEND_DESCRIPTOR, 15)                                  \
  X(TYPE_BOOLEAN, 2)                                              \
  X(TYPE_CONVOLUTION_MODE, 7)                                     \
  X(TYPE_DATA_TYPE, 1)                                            \
  X(TYPE_DOUBLE, 5)                                               \
  X(TYPE_FLOAT, 4)                                                \
  X(TYPE_HANDLE, 0)                                               \
  X(TYPE_HEUR_MODE, 8)                                            \
  X(TYPE_INT64, 3)                                                \
  X(TYPE_NUMERICAL_NOTE, 11)                                      \
  X(TYPE_POINTWISE_MODE, 14)                                      \
  X(TYPE_REDUCTION_OPERATOR_TYPE, 18)                             \
  X(TYPE_VOID_PTR, 6)

namespace frit::runtime::gpu::cudnn {

#define FRIT_DEFINE_CONSTANT(name, value) inline constexpr int name = value;
FRIT_CUDNN_CONSTANTS(FRIT_DEFINE_CONSTANT)  // NOLINT(readability-identifier-naming)
#undef FRIT_DEFINE_CONSTANT

/// cuDNN 9, of which frit uses only the graph API.
class Api final : public VendorLibrary {
 public:
  using Handle = struct CudnnHandle*;
  using Descriptor = void*;

  Api() : VendorLibrary(Device::Kind::cuda, SharedLibrary("cuDNN", {"libcudnn.so.9"})) {}

  [[nodiscard]] std::string describe(int status) const override {
    return text_of_status(status_text, status);
  }
  /// Such as 91002, for 9.10.2.
  [[nodiscard]] std::size_t version() const {
    return reinterpret_cast<std::size_t (*)()>(get_version.address)();
  }

  Symbol status_text = need("cudnnGetErrorString");
  Symbol get_version = need("cudnnGetVersion");
  Entry<Handle*> create = need("cudnnCreate");
  Entry<Handle, Stream> set_stream = need("cudnnSetStream");
  Entry<int, Descriptor*> create_descriptor = need("cudnnBackendCreateDescriptor");
  Entry<Descriptor> destroy_descriptor = need("cudnnBackendDestroyDescriptor");
  Entry<Descriptor, int, int, std::int64_t, const void*> set_attribute =
      need("cudnnBackendSetAttribute");
  Entry<Descriptor, int, int, std::int64_t, std::int64_t*, void*> get_attribute =
      need("cudnnBackendGetAttribute");
  Entry<Descriptor> finalize = need("cudnnBackendFinalize");
  Entry<Handle, Descriptor, Descriptor> execute = need("cudnnBackendExecute");
};

}  // namespace frit::runtime::gpu::cudnn
