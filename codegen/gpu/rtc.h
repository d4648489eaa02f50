#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "codegen/gpu/compiler.h"
#include "runtime/gpu/vendor_api.h"

// The vendors' run-time compilers, NVRTC and hiprtc.
namespace frit::codegen::gpu {

/// The libraries that may hold the dialect's compiler, newest first. FRIT_NVRTC or FRIT_HIPRTC may
/// name one instead.
std::vector<std::string> compiler_names(Dialect dialect);

/// The functions of one compiler's library. The two vendors' differ only in name.
class RtcApi final : public runtime::gpu::VendorLibrary {
 public:
  using Program = struct ProgramHandle*;
  using Texts = const char* const*;
  template <class... Parameters>
  using Entry = runtime::gpu::Entry<Parameters...>;

  /// Loads the first of the libraries that the process has, or else that can be found.
  RtcApi(Dialect dialect, const std::vector<std::string>& names);

  [[nodiscard]] std::string describe(int status) const override;
  /// The library's own file.
  [[nodiscard]] std::filesystem::path path() const;

  runtime::gpu::Symbol status_text = need("nvrtcGetErrorString", "hiprtcGetErrorString");
  Entry<int*, int*> version = need("nvrtcVersion", "hiprtcVersion");
  Entry<int*> architecture_count = need("nvrtcGetNumSupportedArchs", nullptr);
  Entry<int*> architectures = need("nvrtcGetSupportedArchs", nullptr);

  Entry<Program*, const char*, const char*, int, Texts, Texts> create =
      need("nvrtcCreateProgram", "hiprtcCreateProgram");
  Entry<Program*> destroy = need("nvrtcDestroyProgram", "hiprtcDestroyProgram");
  Entry<Program, int, Texts> compile = need("nvrtcCompileProgram", "hiprtcCompileProgram");

  /// Something that a compile makes.
  struct Output {
    Entry<Program, std::size_t*> size;
    Entry<Program, char*> read;
  };
  Output log{need("nvrtcGetProgramLogSize", "hiprtcGetProgramLogSize"),
             need("nvrtcGetProgramLog", "hiprtcGetProgramLog")};
  Output binary{need("nvrtcGetCUBINSize", "hiprtcGetCodeSize"),
                need("nvrtcGetCUBIN", "hiprtcGetCode")};
  Output ptx{need("nvrtcGetPTXSize", nullptr), need("nvrtcGetPTX", nullptr)};
};

/// A compiler that has been chosen for one GPU and its driver.
class Rtc {
 public:
  struct Result {
    std::string code;
    std::string log;
  };

  /// Chooses among the libraries, and prefers one that the process has loaded. Raises, with what is
  /// wrong with each, if none will do.
  Rtc(const Architecture& architecture, const std::vector<std::string>& names);

  /// Everything but the source on which an image depends.
  [[nodiscard]] std::string identity() const;
  /// What the driver loads.
  [[nodiscard]] std::string image_of(const std::string& source) const;
  /// The log has the assembler's report.
  [[nodiscard]] Result ptx_of(const std::string& source) const;

 private:
  void choose_nvrtc(const Architecture& architecture, const std::vector<std::string>& names);
  [[nodiscard]] Result run(const std::string& source, std::vector<std::string> options,
                           const RtcApi::Output& output) const;

  std::unique_ptr<const RtcApi> api_;
  std::vector<std::string> options_;
  /// Whether the GPU is newer than NVRTC, so that the driver must finish the compile.
  bool makes_ptx_ = false;
  /// The version of the HIP runtime. NVIDIA's compiler does not depend on the driver.
  int hip_version_ = 0;
};

}  // namespace frit::codegen::gpu
