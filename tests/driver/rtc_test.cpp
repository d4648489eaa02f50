// The choice of a run-time compiler, among mocks of NVRTC 12.7 and 13.7.

#include "codegen/gpu/rtc.h"

#include <filesystem>
#include <fstream>

#include "driver/prototypes.h"
#include "support/files.h"
#include "support/tensors.h"

#if __has_include(<nvrtc.h>)
#include <nvrtc.h>
#endif

namespace frit::testing {
namespace {

using codegen::gpu::Rtc;
using Names = std::vector<std::string>;

std::string mock_nvrtc(int major) {
  return FRIT_MOCK_VENDORS "/libmock_nvrtc_" + std::to_string(major) + ".so";
}

Rtc chosen_for(const std::string& gpu, int driver_version,
               const Names& names = {mock_nvrtc(13), mock_nvrtc(12)}) {
  codegen::gpu::Architecture architecture = codegen::gpu::architecture_named(gpu);
  architecture.driver_version = driver_version;
  return {architecture, names};
}

TEST_SUITE("mock" * doctest::skip(has_real_gpu())) {
  TEST_CASE("NVRTC is chosen to suit the driver and the GPU, and finds its builtins") {
    CHECK_EQ(chosen_for("sm_90", 13000, {mock_nvrtc(13)}).image_of(""), "CUBIN 90 from 13");
    CHECK_EQ(chosen_for("sm_90", 13000).image_of(""), "CUBIN 90 from 13");
    CHECK_EQ(chosen_for("sm_90", 12020).image_of(""), "CUBIN 90 from 12");
    CHECK_EQ(chosen_for("sm_70", 13000).image_of(""), "CUBIN 70 from 12");
    CHECK_EQ(chosen_for("sm_100", 13000, {mock_nvrtc(12), mock_nvrtc(13)}).image_of(""),
             "CUBIN 100 from 13");
  }

  TEST_CASE("a GPU that is newer than NVRTC gets PTX, if its driver can read that") {
    CHECK_EQ(chosen_for("sm_130", 14000).image_of(""), "PTX 100 from 13");
    CHECK_EQ(chosen_for("sm_120", 13000).image_of(""), "PTX 90 from 12");
  }

  TEST_CASE("if no NVRTC will do, the error says what is wrong with each") {
    const auto refuses = [](const std::string& gpu, int driver_version, std::string_view text) {
      check_error(Error::Kind::device, text, [&] {
        return chosen_for(gpu, driver_version, {mock_nvrtc(13), "libnvrtc_absent.so"});
      });
    };
    refuses("sm_90", 12080, "NVRTC 13.7 needs a driver for CUDA 13.0, and this one is for 12.8");
    refuses("sm_70", 13000, "sm_70: NVRTC 13.7 has dropped so old a GPU");
    refuses("sm_70", 13000, "libnvrtc_absent.so cannot be loaded");
  }

  TEST_CASE("the assembler's report is there whether or not NVRTC has a cache") {
    for (const int major : {12, 13}) {
      CHECK_EQ(chosen_for("sm_90", 0, {mock_nvrtc(major)}).ptx_of("").log, "0 bytes spill stores");
    }
  }

  TEST_CASE("releases that report the same version have different keys in the cache") {
    const ScratchFolder folder;
    const std::string patched = folder / "libmock_nvrtc_13.so";
    std::filesystem::copy_file(mock_nvrtc(13), patched);
    std::ofstream(patched, std::ios::app) << "a patch";
    CHECK_NE(chosen_for("sm_90", 0, {patched}).identity(),
             chosen_for("sm_90", 0, {mock_nvrtc(13)}).identity());
  }

#if __has_include(<nvrtc.h>)
  TEST_CASE("the declarations of NVRTC's functions match its header") {
    const codegen::gpu::RtcApi api(codegen::gpu::Dialect::cuda, {mock_nvrtc(13)});
    CHECK_ENTRY(api.version, nvrtcVersion);
    CHECK_ENTRY(api.architecture_count, nvrtcGetNumSupportedArchs);
    CHECK_ENTRY(api.architectures, nvrtcGetSupportedArchs);
    CHECK_ENTRY(api.create, nvrtcCreateProgram);
    CHECK_ENTRY(api.destroy, nvrtcDestroyProgram);
    CHECK_ENTRY(api.compile, nvrtcCompileProgram);
    CHECK_ENTRY(api.log.size, nvrtcGetProgramLogSize);
    CHECK_ENTRY(api.log.read, nvrtcGetProgramLog);
    CHECK_ENTRY(api.binary.size, nvrtcGetCUBINSize);
    CHECK_ENTRY(api.binary.read, nvrtcGetCUBIN);
    CHECK_ENTRY(api.ptx.size, nvrtcGetPTXSize);
    CHECK_ENTRY(api.ptx.read, nvrtcGetPTX);
  }
#endif
}

}  // namespace
}  // namespace frit::testing
