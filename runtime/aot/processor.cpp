#include "runtime/aot/processor.h"

#include <fmt/format.h>

#include <string_view>
#include <vector>

#include "ir/base/fail.h"

namespace frit::runtime::aot {
namespace {

/// The features imply whole levels of x86-64, as in codegen/cpu/jit/machine.cpp. Every AArch64
/// processor has NEON.
std::vector<std::string_view> missing_features([[maybe_unused]] const ir::Target& target) {
  std::vector<std::string_view> missing;
#ifdef __x86_64__
  using enum ir::Target::Feature;
  const auto need = [&](bool is_needed, int is_present, std::string_view name) {
    if (is_needed && is_present == 0) {
      missing.push_back(name);
    }
  };
  // A model may be opened before the constructor that would do this has run.
  __builtin_cpu_init();
  const bool needs_v4 = target.has(avx512) || target.has(avx512_bf16) || target.has(avx512_vnni);
  need(target.features != 0, __builtin_cpu_supports("x86-64-v3"), "x86-64-v3 (AVX2 and FMA)");
  need(needs_v4, __builtin_cpu_supports("x86-64-v4"), "x86-64-v4 (AVX-512)");
  need(target.has(avx512_bf16), __builtin_cpu_supports("avx512bf16"), "AVX512-BF16");
  need(target.has(avx512_vnni), __builtin_cpu_supports("avx512vnni"), "AVX-512 VNNI");
  need(target.has(avx_vnni), __builtin_cpu_supports("avxvnni"), "AVX-VNNI");
#endif
  return missing;
}

}  // namespace

void require_processor(const ir::Target& target) {
  if (const std::vector<std::string_view> missing = missing_features(target); !missing.empty()) {
    fail(Error::Kind::device,
         "this processor lacks {}, which the model was built to use; build it again with another "
         "--target",
         fmt::join(missing, ", "));
  }
}

}  // namespace frit::runtime::aot
