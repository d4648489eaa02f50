#include "frontend/compile/gpu_dump.h"

#include "codegen/gpu/compiler.h"
#include "ir/base/fail.h"
#include "passes/pipeline.h"
#include "runtime/gpu/context.h"

namespace frit::frontend {
namespace {

std::string default_architecture(const Variant& variant, Device::Kind kind) {
  if (variant.device.kind() == kind) {
    return runtime::gpu::Context::of(variant.device).driver().properties().architecture;
  }
  return kind == Device::Kind::cuda ? "sm_90" : "gfx942";
}

}  // namespace

std::optional<std::string> dump_gpu_stage(const Variant& variant, std::string_view stage) {
  const std::string_view form = stage.substr(0, stage.find(':'));
  if (form != "cuda" && form != "hip" && form != "ptx") {
    return std::nullopt;
  }
  const Device::Kind kind = form == "hip" ? Device::Kind::hip : Device::Kind::cuda;
  const codegen::gpu::Architecture architecture = codegen::gpu::architecture_named(
      form == stage ? default_architecture(variant, kind) : stage.substr(form.size() + 1));
  if ((architecture.dialect == codegen::gpu::Dialect::hip) != (kind == Device::Kind::hip)) {
    fail(Error::Kind::argument, "dump: the architecture {} takes no {}", architecture.name, form);
  }
  const passes::Compilation compilation =
      passes::run_pipeline(variant.traced.graph, architecture.target(variant.is_deterministic), {});
  const std::string source = codegen::gpu::source_text(compilation.program, architecture);
  return form == "ptx" ? codegen::gpu::ptx_text(source, architecture) : source;
}

}  // namespace frit::frontend
