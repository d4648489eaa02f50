// Architectures, and the vendors' run-time compilers.

#include "codegen/gpu/compiler.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>

#include "codegen/disk_cache.h"
#include "ir/base/environment.h"
#include "ir/base/fail.h"
#include "runtime/gpu/shared_library.h"

namespace frit::codegen::gpu {
namespace {

// An architecture that hiprtc does not know crashes it, so only these are passed on.
constexpr auto wide_amd_names =
    std::to_array<std::string_view>({"gfx900", "gfx906", "gfx908", "gfx90a", "gfx942"});
constexpr auto narrow_amd_names = std::to_array<std::string_view>(
    {"gfx1010", "gfx1011", "gfx1012", "gfx1030", "gfx1031", "gfx1032", "gfx1034", "gfx1035",
     "gfx1036", "gfx1100", "gfx1101", "gfx1102", "gfx1103", "gfx1150", "gfx1151", "gfx1200",
     "gfx1201"});

/// NVRTC itself refuses the numbers that it does not know.
bool is_nvidia_name(std::string_view name) {
  constexpr std::string_view prefix = "sm_";
  const auto is_digit = [](char each) { return each >= '0' && each <= '9'; };
  return name.starts_with(prefix) && (name.size() == 5 || name.size() == 6) &&
         std::ranges::all_of(name.substr(prefix.size()), is_digit);
}

/// NVRTC or hiprtc, whose functions differ only in name.
class Rtc {
 public:
  struct Result {
    std::string code;
    std::string log;
  };

  Rtc(std::string prefix, const std::string& what, const std::vector<std::string>& names)
      : prefix_(std::move(prefix)), library_(what, names) {
    call("Version", &major_, &minor_);
  }

  [[nodiscard]] std::string version() const { return fmt::format("{}.{}", major_, minor_); }

  /// `output` is the name of the result in the library's getters: CUBIN, PTX or Code.
  [[nodiscard]] Result run(const std::string& source, const std::vector<std::string>& options,
                           const std::string& output) const {
    void* handle = nullptr;
    const char* const* no_headers = nullptr;
    call("CreateProgram", &handle, source.c_str(), "frit.cu", 0, no_headers, no_headers);
    const auto destroy = [destroy_program = function<int, void**>("DestroyProgram")](void* owned) {
      destroy_program(&owned);
    };
    const std::unique_ptr<void, decltype(destroy)> program(handle, destroy);

    std::vector<const char*> words;
    std::ranges::transform(options, std::back_inserter(words), &std::string::c_str);
    const int status = ir::in_standard_environment([&] {
      return function<int, void*, int, const char**>("CompileProgram")(
          handle, static_cast<int>(words.size()), words.data());
    });
    std::string log = fetch(handle, "ProgramLog");
    log.resize(std::min(log.find('\0'), log.size()));
    if (status != 0) {
      fail(Error::Kind::device, "{} {} failed with {} on {}:\n{}", prefix_, version(),
           function<const char*, int>("GetErrorString")(status), fmt::join(options, " "), log);
    }
    return {fetch(handle, output), std::move(log)};
  }

 private:
  template <class Returned, class... Parameters>
  [[nodiscard]] auto function(const std::string& name) const -> Returned (*)(Parameters...) {
    return reinterpret_cast<Returned (*)(Parameters...)>(library_.need((prefix_ + name).c_str()));
  }

  template <class... Arguments>
  void call(const std::string& name, Arguments... arguments) const {
    if (const int status = function<int, Arguments...>(name)(arguments...); status != 0) {
      fail(Error::Kind::device, "{}{} failed with {}", prefix_, name,
           function<const char*, int>("GetErrorString")(status));
    }
  }

  [[nodiscard]] std::string fetch(void* program, const std::string& what) const {
    std::size_t size = 0;
    call("Get" + what + "Size", program, &size);
    std::string bytes(size, '\0');
    if (size > 0) {
      call("Get" + what, program, bytes.data());
    }
    return bytes;
  }

  std::string prefix_;
  runtime::gpu::SharedLibrary library_;
  int major_ = 0;
  int minor_ = 0;
};

/// The library that the variable names, if it is set.
std::vector<std::string> names_or(const char* variable, std::vector<std::string> usual) {
  const char* path = std::getenv(variable);
  return path != nullptr && *path != '\0' ? std::vector<std::string>{path} : std::move(usual);
}

const Rtc& compiler_for(Dialect dialect) {
  if (dialect == Dialect::cuda) {
    static const Rtc nvrtc("nvrtc", "NVRTC",
                           names_or("FRIT_NVRTC", {"libnvrtc.so.13", "libnvrtc.so.12"}));
    return nvrtc;
  }
  static const Rtc hiprtc("hiprtc", "hiprtc",
                          names_or("FRIT_HIPRTC", {"libhiprtc.so.7", "libhiprtc.so.6"}));
  return hiprtc;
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
  const Rtc& compiler = compiler_for(architecture.dialect);
  const std::vector<std::string> options = options_for(architecture);
  const std::string key =
      fmt::format("gpu {} {}\n{}", compiler.version(), fmt::join(options, " "), source);
  return cached_on_disk(key, [&] {
    return compiler.run(source, options, architecture.dialect == Dialect::cuda ? "CUBIN" : "Code")
        .code;
  });
}

std::string ptx_text(const std::string& source, const Architecture& architecture) {
  ensure(architecture.dialect == Dialect::cuda, "only NVRTC makes PTX");
  std::vector<std::string> options = options_for(architecture);
  options.emplace_back("--ptxas-options=-v");
  const Rtc::Result result = compiler_for(Dialect::cuda).run(source, options, "PTX");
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
    compiler_for(dialect);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace frit::codegen::gpu
