// The vendors' own compilers, which need no GPU. FRIT_REQUIRE_GPU_COMPILERS=1 makes it a failure
// for one to be missing.

#include <fmt/core.h>

#include <cstdlib>

#include "codegen/gpu/rtc.h"
#include "gpu_code/workloads.h"
#include "support/tensors.h"

namespace frit::testing {
namespace {

using codegen::gpu::Dialect;

bool can_test(Dialect dialect) {
  if (codegen::gpu::has_compiler(dialect)) {
    return true;
  }
  const std::string name = dialect == Dialect::cuda ? "NVRTC" : "hiprtc";
  CHECK_MESSAGE(std::getenv("FRIT_REQUIRE_GPU_COMPILERS") == nullptr, name, " is missing");
  fmt::print("skipped: {} is missing; `make gpu-compilers` installs it\n", name);
  return false;
}

std::size_t count_of(const std::string& text, std::string_view part) {
  std::size_t count = 0;
  for (std::size_t at = 0; (at = text.find(part, at)) != std::string::npos; ++at) {
    ++count;
  }
  return count;
}

std::size_t wide_accesses(const std::string& ptx, std::string_view instruction) {
  std::size_t count = 0;
  for (const char* type : {"v4.f32", "v4.u32", "v4.b32", "v2.f64", "v2.u64", "v2.b64"}) {
    count += count_of(ptx, fmt::format("{}.global.{}", instruction, type));
  }
  return count;
}

std::string dumped(const Workload& workload, bool dynamic, std::string_view stage) {
  const auto function =
      compile([&](const Tensors& x) { return workload.function(x); }, {.dynamic = dynamic});
  function.prepare(workload.arguments);
  return function.dump(stage);
}

TEST_CASE("the benchmark's kernels have wide loads on an H100, and spill nothing") {
  if (!can_test(Dialect::cuda)) {
    return;
  }
  for (const Workload& workload : workloads(true)) {
    INFO(workload.name);
    const std::string ptx = dumped(workload, false, "ptx:sm_90");
    const std::size_t kernels = count_of(ptx, ".entry kernel");
    REQUIRE_GT(kernels, 0);
    CHECK_EQ(count_of(ptx, " 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads"),
             kernels);
    CHECK((wide_accesses(ptx, "ld") > 0 || !workload.streams));
  }
}

TEST_CASE("symbolic sizes keep the wide accesses") {
  if (!can_test(Dialect::cuda)) {
    return;
  }
  for (const Workload& workload : workloads(true)) {
    if (workload.name == "bias_gelu" || workload.name == "rms_norm_bf16") {
      INFO(workload.name);
      const std::string ptx = dumped(workload, true, "ptx:sm_80");
      CHECK_GT(wide_accesses(ptx, "ld"), 0);
      CHECK_GT(wide_accesses(ptx, "st"), 0);
    }
  }
}

TEST_CASE("halves are rounded by the paired conversions") {
  if (!can_test(Dialect::cuda)) {
    return;
  }
  const auto function = compile([](const Tensor& x) { return (x + 1) * x; });
  // Each thread has 8 elements. A bf16 that is widened again is rounded beside a zero.
  function.prepare(empty({4096}, DType::bf16));
  CHECK_EQ(count_of(function.dump("ptx"), "cvt.rn.bf16x2.f32"), 8 + 4);
  CHECK_EQ(count_of(function.dump("ptx"), "cvt.rn.bf16.f32"), 0);
  function.prepare(empty({4096}, DType::f16));
  CHECK_EQ(count_of(function.dump("ptx"), "cvt.rn.f16x2.f32"), 4);
}

TEST_CASE("NVRTC neither contracts, approximates nor flushes") {
  if (!can_test(Dialect::cuda)) {
    return;
  }
  const auto function = compile([](const Tensor& x) { return sqrt(x * x + x) / x; });
  function.prepare(empty({64}));
  const std::string ptx = function.dump("ptx");
  for (const char* wanted : {"mul.rn.f32", "add.rn.f32", "sqrt.rn.f32", "div.rn.f32"}) {
    CHECK_MESSAGE(count_of(ptx, wanted) > 0, wanted);
  }
  CHECK_EQ(count_of(ptx, "fma") + count_of(ptx, ".ftz") + count_of(ptx, ".approx"), 0);
}

/// Takes every part of the device library, and each primitive that calls a vendor's.
Tensors everything(const Tensors& x) {
  const Tensor& index = x[1];
  Tensors results{abs(complex(x[0], x[0])),
                  argsort(x[0]),
                  softmax(to(x[0], DType::f16), -1),
                  cumsum(to(x[0], DType::bf16), 0),
                  cumprod(x[0], 1),
                  prod(x[0]),
                  to(x[0], DType::f16),
                  to(x[0], DType::bf16)};
  for (const DType dtype : {DType::f32, DType::f64}) {
    const Tensor y = to(select(x[0], 0, 0), dtype);
    results.push_back(exp(y) + exp2(y) + expm1(y) + log(y) + log2(y) + log10(y) + log1p(y) +
                      sin(y) + cos(y) + tan(y) + asin(y) + acos(y) + atan(y) + atan2(y, y + 1) +
                      sinh(y) + cosh(y) + tanh(y) + asinh(y) + acosh(y) + atanh(y) + erf(y) +
                      erfc(y) + pow(y, y) + fmod(y, 3) + floor(y) + ceil(y) + trunc(y) + round(y));
  }
  for (const DType dtype :
       {DType::f32, DType::f64, DType::i8, DType::i32, DType::i64, DType::u64}) {
    const Tensor y = to(select(x[0], 0, 0), dtype);
    results.insert(results.end(),
                   {index_add(y, 0, index, y), scatter_reduce(y, 0, index, y, "amax"), argmax(y),
                    floor_divide(y, y)});
  }
  return results;
}

TEST_CASE("both compilers take the whole device library, for every architecture that is tested") {
  const auto function = compile([](const Tensors& x) { return everything(x); });
  function.prepare({empty({70, 301}), zeros({301}, DType::i64)});
  for (const std::string name : {"sm_80", "sm_90", "gfx90a", "gfx942", "gfx1100"}) {
    CAPTURE(name);
    const auto architecture = codegen::gpu::architecture_named(name);
    if (can_test(architecture.dialect)) {
      const std::string source =
          function.dump((architecture.dialect == Dialect::cuda ? "cuda:" : "hip:") + name);
      CHECK_EQ(count_of(source, "#include"), 0);
      CHECK(codegen::gpu::compile(source, architecture).starts_with("\177ELF"));
    }
  }
}

TEST_CASE("an architecture is checked before any compiler sees it") {
  const auto function = compile([](const Tensor& x) { return sum(x); });
  function.prepare(empty({4096}));
  CHECK_EQ(count_of(function.dump("hip:gfx90a:sramecc+:xnack-"), "warp_lanes = 64"), 1);
  CHECK_EQ(count_of(function.dump("hip:gfx1100"), "warp_lanes = 32"), 1);
  for (const char* stage : {"hip:gfx999", "cuda:sm_90 -G", "cuda:", "ptx:gfx942", "hip:sm_90"}) {
    CAPTURE(stage);
    check_error(Error::Kind::argument, "architecture", [&] { return function.dump(stage); });
  }
  if (can_test(Dialect::cuda)) {
    check_error(Error::Kind::device, "sm_11", [&] { return function.dump("ptx:sm_11"); });
    const auto future = codegen::gpu::architecture_named("sm_990");
    CHECK_EQ(count_of(codegen::gpu::compile(function.dump("cuda"), future), ".entry kernel0"), 1);
  }
}

TEST_CASE(
    "gfx950 is compiled by ROCm 7 and refused by ROCm 6, and the cache tells releases apart") {
  const auto function = compile([](const Tensor& x) { return sum(x); });
  function.prepare(empty({4096}));
  const std::string source = function.dump("hip:gfx950");
  CHECK_EQ(count_of(source, "warp_lanes = 64"), 1);
  if (!can_test(Dialect::hip)) {
    return;
  }
  try {
    const auto architecture = codegen::gpu::architecture_named("gfx950");
    CHECK(codegen::gpu::compile(source, architecture).starts_with("\177ELF"));
  } catch (const Error& error) {
    CHECK_EQ(count_of(error.what(), "gfx950 needs ROCm 7"), 1);
  }
  const auto key_under = [](int runtime_version) {
    auto architecture = codegen::gpu::architecture_named("gfx942");
    architecture.driver_version = runtime_version;
    return codegen::gpu::Rtc(architecture, codegen::gpu::compiler_names(Dialect::hip)).identity();
  };
  CHECK_NE(key_under(60342134), key_under(60443482));
}

}  // namespace
}  // namespace frit::testing
