// The parts of NVRTC that frit uses, as the release MAJOR.MINOR would have them. A compile gives
// the architecture that it was asked for in place of code.

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <string>
#include <vector>

namespace {

constexpr int invalid_option = 5;
constexpr int builtin_operation_failure = 7;

constexpr bool has_cache = MAJOR > 12;
constexpr auto architectures =
    MAJOR == 12 ? std::array{50, 70, 80, 90} : std::array{75, 80, 90, 100};

struct Program {
  std::string cubin;
  std::string ptx;
  std::string log;
};

int compile(Program& program, const std::vector<std::string>& options) {
  // As the real one does, it leaves the search to the loader.
  const std::string builtins =
      "libnvrtc-builtins.so." + std::to_string(MAJOR) + "." + std::to_string(MINOR);
  if (dlopen(builtins.c_str(), RTLD_LAZY) == nullptr) {
    return builtin_operation_failure;
  }
  const auto has = [&](const std::string& option) {
    return std::ranges::count(options, option) > 0;
  };
  for (const int architecture : architectures) {
    const std::string number = std::to_string(architecture);
    if (has("--gpu-architecture=sm_" + number)) {
      program.cubin = "CUBIN " + number + " from " + std::to_string(MAJOR);
    }
    if (has("--gpu-architecture=sm_" + number) || has("--gpu-architecture=compute_" + number)) {
      program.ptx = "PTX " + number + " from " + std::to_string(MAJOR);
    }
  }
  // Its cache has everything, and a hit prints nothing.
  if (has("--ptxas-options=-v") && has("--no-cache") == has_cache) {
    program.log = "0 bytes spill stores";
  }
  return program.ptx.empty() || (has("--no-cache") && !has_cache) ? invalid_option : 0;
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses, readability-identifier-naming)
#define OUTPUT(Name, member)                                      \
  int nvrtcGet##Name##Size(Program* program, std::size_t* size) { \
    *size = program->member.size();                               \
    return 0;                                                     \
  }                                                               \
  int nvrtcGet##Name(Program* program, char* bytes) {             \
    std::ranges::copy(program->member, bytes);                    \
    return 0;                                                     \
  }

extern "C" {
const char* nvrtcGetErrorString(int status) {
  return status == invalid_option ? "NVRTC_ERROR_INVALID_OPTION"
                                  : "NVRTC_ERROR_BUILTIN_OPERATION_FAILURE";
}
int nvrtcVersion(int* major, int* minor) {
  *major = MAJOR;
  *minor = MINOR;
  return 0;
}
int nvrtcGetNumSupportedArchs(int* count) {
  *count = architectures.size();
  return 0;
}
int nvrtcGetSupportedArchs(int* known) {
  std::ranges::copy(architectures, known);
  return 0;
}
int nvrtcCreateProgram(Program** program, const char* /*source*/, const char* /*name*/,
                       int /*count*/, const char* const* /*headers*/,
                       const char* const* /*names*/) {
  *program = new Program;
  return 0;
}
int nvrtcDestroyProgram(Program** program) {
  delete *program;
  return 0;
}
int nvrtcCompileProgram(Program* program, int count, const char* const* options) {
  return compile(*program, {options, options + count});
}
OUTPUT(CUBIN, cubin)
OUTPUT(PTX, ptx)
OUTPUT(ProgramLog, log)
}
// NOLINTEND(bugprone-macro-parentheses, readability-identifier-naming)
