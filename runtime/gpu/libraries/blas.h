#pragma once

#include <map>

#include "runtime/gpu/libraries/lapack_types.h"

namespace frit::runtime::gpu {

/// cuBLAS or hipBLAS. Matrices are in column-major order. A new handle multiplies f32 as f32, never
/// as TF32.
class BlasApi final : public VendorLibrary {
 public:
  using Handle = struct BlasHandle*;
  using In = const void*;

  // The vendors agree on these.
  static constexpr int wrong_architecture = 8;
  static constexpr int type_f32 = 0;
  static constexpr int type_f16 = 2;
  static constexpr int type_i8 = 3;
  static constexpr int type_i32 = 10;
  static constexpr int type_bf16 = 14;

  /// Without this mode, cuBLAS may add partial sums in the dtype of the result.
  static constexpr int cuda_full_precision_sums = 16;

  explicit BlasApi(const Platform& platform)
      : VendorLibrary(platform.kind, platform.load("cuBLAS", "libcublas.so", 13, "hipBLAS",
                                                   {"libhipblas.so.3", "libhipblas.so.2"})) {}

  [[nodiscard]] std::string describe(int status) const override {
    return text_of_status(status_text, status);
  }

  int not_supported = is_cuda() ? 15 : 7;
  int as_is = is_cuda() ? 0 : 111;
  int transposed = is_cuda() ? 1 : 112;
  int sums_f32 = is_cuda() ? 68 : 2;
  int sums_i32 = is_cuda() ? 72 : 9;
  int default_algorithm = is_cuda() ? -1 : 160;
  int left_side = is_cuda() ? 0 : 141;
  int lower = is_cuda() ? 0 : 122;
  int upper = is_cuda() ? 1 : 121;
  int stored_diagonal = is_cuda() ? 0 : 131;
  int unit_diagonal = is_cuda() ? 1 : 132;

  Symbol status_text = find("cublasGetStatusString", "hipblasStatusToString");
  Entry<Handle*> create = need("cublasCreate_v2", "hipblasCreate");
  Entry<Handle, int> cuda_set_math_mode = need("cublasSetMathMode", nullptr);
  Entry<Handle, Stream> set_stream = need("cublasSetStream_v2", "hipblasSetStream");
  /// Older versions of hipBLAS lack it.
  Entry<Handle, void*, std::size_t> set_workspace =
      find("cublasSetWorkspace_v2", "hipblasSetWorkspace");

  using Single = Entry<Handle, int, int, int, int, int, In, In, int, In, int, In, void*, int>;
  using Batched = Entry<Handle, int, int, int, int, int, In, In, int, long long, In, int, long long,
                        In, void*, int, long long, int>;
  Single single_f32 = need("cublasSgemm_v2", "hipblasSgemm");
  Single single_f64 = need("cublasDgemm_v2", "hipblasDgemm");
  Batched batched_f32 = need("cublasSgemmStridedBatched", "hipblasSgemmStridedBatched");
  Batched batched_f64 = need("cublasDgemmStridedBatched", "hipblasDgemmStridedBatched");

  Entry<Handle, int, int, int, int, int, In, In, int, int, In, int, int, In, void*, int, int, int,
        int>
      single_mixed = mixed("GemmEx");
  Entry<Handle, int, int, int, int, int, In, In, int, int, long long, In, int, int, long long, In,
        void*, int, int, long long, int, int, int>
      batched_mixed = mixed("GemmStridedBatchedEx");

  Routines<Handle, int, int, int, int, int, int, In, In, int, void*, int> trsm = {
      need("cublasStrsm_v2", "hipblasStrsm"), need("cublasDtrsm_v2", "hipblasDtrsm"),
      need("cublasCtrsm_v2", "hipblasCtrsm"), need("cublasZtrsm_v2", "hipblasZtrsm")};

 private:
  /// In ROCm 6 the plain names take older enumerations. In ROCm 7 they are what "_v2" was.
  [[nodiscard]] Symbol mixed(const std::string& name) const {
    const std::string cuda_name = "cublas" + name;
    const std::string hip_name = "hipblas" + name;
    const Symbol newer = find(cuda_name.c_str(), (hip_name + "_v2").c_str());
    return newer.address != nullptr ? newer : need(cuda_name.c_str(), hip_name.c_str());
  }
};

class Blas {
 public:
  explicit Blas(const Platform& platform) : api_(platform) {}

  /// False if the library declines a mixed matmul.
  bool multiply(const Gemm& gemm, Stream stream);
  /// prim.vendor_linalg's trsm.
  Answer solve_triangles(const Work& work);

 private:
  BlasApi::Handle handle_for(Stream stream, std::span<std::byte> workspace);

  BlasApi api_;
  std::map<Stream, BlasApi::Handle> handles_;
};

}  // namespace frit::runtime::gpu
