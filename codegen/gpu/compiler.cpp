// Architectures, and compiling for them.

#include "codegen/gpu/compiler.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "codegen/disk_cache.h"
#include "codegen/gpu/rtc.h"
#include "ir/base/fail.h"

namespace frit::codegen::gpu {
namespace {

// An architecture that hiprtc does not know crashes it, so only these are passed on.
constexpr auto wide_amd_names =
    std::to_array<std::string_view>({"gfx900", "gfx906", "gfx908", "gfx90a", "gfx942", "gfx950"});
constexpr auto narrow_amd_names = std::to_array<std::string_view>(
    {"gfx1010", "gfx1011", "gfx1012", "gfx1030", "gfx1031", "gfx1032", "gfx1034", "gfx1035",
     "gfx1036", "gfx1100", "gfx1101", "gfx1102", "gfx1103", "gfx1150", "gfx1151", "gfx1200",
     "gfx1201"});

/// NVRTC itself says which numbers it knows.
bool is_nvidia_name(std::string_view name) {
  constexpr std::string_view prefix = "sm_";
  const auto is_digit = [](char each) { return each >= '0' && each <= '9'; };
  return name.starts_with(prefix) && (name.size() == 5 || name.size() == 6) &&
         std::ranges::all_of(name.substr(prefix.size()), is_digit);
}

}  // namespace

Architecture architecture_named(std::string_view name) {
  if (is_nvidia_name(name)) {
    return {Dialect::cuda, std::string(name), 32};
  }
  const std::string_view processor = name.substr(0, name.find(':'));
  if (std::ranges::count(wide_amd_names, processor) > 0) {
    return {Dialect::hip, std::string(processor), 64};
  }
  if (std::ranges::count(narrow_amd_names, processor) > 0) {
    return {Dialect::hip, std::string(processor), 32};
  }
  fail(Error::Kind::argument,
       "there is no GPU architecture '{}'; NVIDIA's are named as sm_90 is, and AMD's are {}, {}",
       name, fmt::join(wide_amd_names, ", "), fmt::join(narrow_amd_names, ", "));
}

std::vector<std::string> options_for(const Architecture& architecture) {
  if (architecture.dialect == Dialect::cuda) {
    return {"--gpu-architecture=" + architecture.name,
            "--std=c++17",
            "--fmad=false",
            "--ftz=false",
            "--prec-div=true",
            "--prec-sqrt=true",
            "--disable-warnings"};
  }
  return {"--offload-arch=" + architecture.name,
          "-std=c++17",
          "-O3",
          "-ffp-contract=off",
          "-fno-gpu-flush-denormals-to-zero",
          "-fhip-fp32-correctly-rounded-divide-sqrt",
          "-w"};
}

std::string compile(const std::string& source, const Architecture& architecture) {
  const Rtc compiler(architecture, compiler_names(architecture.dialect));
  return cached_on_disk(fmt::format("gpu {}\n{}", compiler.identity(), source),
                        [&] { return compiler.image_of(source); });
}

std::string ptx_text(const std::string& source, const Architecture& architecture) {
  ensure(architecture.dialect == Dialect::cuda, "only NVRTC makes PTX");
  const Rtc::Result result = Rtc(architecture, compiler_names(Dialect::cuda)).ptx_of(source);
  std::string text;
  for (std::size_t start = 0; start < result.log.size();) {
    const std::size_t end = std::min(result.log.find('\n', start), result.log.size());
    text += fmt::format("// {}\n", result.log.substr(start, end - start));
    start = end + 1;
  }
  return text + result.code.substr(0, result.code.find('\0'));
}

bool has_compiler(Dialect dialect) {
  try {
    const RtcApi api(dialect, compiler_names(dialect));
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace frit::codegen::gpu
