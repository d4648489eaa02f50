#include "runtime/core/lanes.h"

#include <cstdlib>
#include <string_view>

namespace frit::runtime {
namespace {

int supported_bytes() {
#ifdef __x86_64__
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq")) {
    return 64;
  }
  if (__builtin_cpu_supports("avx2")) {
    return 32;
  }
#endif
  return 16;
}

/// Compiling reports a value that is no width.
int allowed_bytes() {
  const char* const setting = std::getenv("FRIT_VECTOR_BITS");
  const std::string_view bits = setting != nullptr ? setting : "";
  if (bits == "128") {
    return 16;
  }
  return bits == "256" ? 32 : 64;
}

}  // namespace

int widest_vector_bytes() {
  static const int bytes = std::min(supported_bytes(), allowed_bytes());
  return bytes;
}

}  // namespace frit::runtime
