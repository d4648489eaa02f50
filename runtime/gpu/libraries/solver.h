#pragma once

#include "runtime/gpu/libraries/lapack_types.h"

namespace frit::runtime::gpu {

/// cuSOLVER's dense routines, or hipSOLVER's copies of them. Each has a function that counts the
/// elements of its workspace.
class SolverApi final : public VendorLibrary {
 public:
  using Handle = struct SolverHandle*;
  using In = const void*;

  explicit SolverApi(const Platform& platform)
      : VendorLibrary(platform.kind, platform.load("cuSOLVER", "libcusolver.so", 12, "hipSOLVER",
                                                   {"libhipsolver.so.1", "libhipsolver.so.0"})) {}

  int lower = is_cuda() ? 0 : 122;
  int without_vectors = is_cuda() ? 0 : 201;
  int with_vectors = is_cuda() ? 1 : 202;

  Entry<Handle*> create = need("cusolverDnCreate", "hipsolverDnCreate");
  Entry<Handle, Stream> set_stream = need("cusolverDnSetStream", "hipsolverDnSetStream");

  /// Converts to the `Routines` of any parameters.
  struct Symbols {
    std::array<Symbol, 4> each;

    template <class... Parameters>
    operator Routines<Parameters...>() const {
      return {each[0], each[1], each[2], each[3]};
    }
  };

  Routines<Handle, int, int, void*, int, int*> potrf_size = sizes("potrf");
  Routines<Handle, int, int, void*, int, void*, int, void*> potrf = routines("potrf");
  Routines<Handle, int, int, void*, int, int*> getrf_size = sizes("getrf");
  Routines<Handle, int, int, void*, int, void*, void*, void*> getrf = routines("getrf");
  Routines<Handle, int, int, void*, int, int*> geqrf_size = sizes("geqrf");
  Routines<Handle, int, int, void*, int, void*, void*, int, void*> geqrf = routines("geqrf");
  Routines<Handle, int, int, int, In, int, In, int*> orgqr_size = sizes("orgqr", "ungqr");
  Routines<Handle, int, int, int, void*, int, In, void*, int, void*> orgqr =
      routines("orgqr", "ungqr");
  Routines<Handle, int, int, int, In, int, In, int*> syevd_size = sizes("syevd", "heevd");
  Routines<Handle, int, int, int, void*, int, void*, void*, int, void*> syevd =
      routines("syevd", "heevd");
  Routines<Handle, int, int, int*> gesvd_size = sizes("gesvd");
  Routines<Handle, signed char, signed char, int, int, void*, int, void*, void*, int, void*, int,
           void*, int, void*, void*>
      gesvd = routines("gesvd");

 private:
  /// The complex routines have the name of the real ones, unless they are given their own.
  Symbols routines(const char* real, const char* complex = nullptr, const char* suffix = "") const {
    const auto symbol = [&](char type, const char* name) {
      return need(fmt::format("{}solverDn{}{}{}", is_cuda() ? "cu" : "hip", type,
                              name != nullptr ? name : real, suffix));
    };
    return {{symbol('S', real), symbol('D', real), symbol('C', complex), symbol('Z', complex)}};
  }
  Symbols sizes(const char* real, const char* complex = nullptr) const {
    return routines(real, complex, "_bufferSize");
  }
};

}  // namespace frit::runtime::gpu
