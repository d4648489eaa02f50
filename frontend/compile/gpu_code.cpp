#include "frontend/compile/gpu_code.h"

#include <algorithm>

#include "codegen/gpu/compiler.h"
#include "codegen/gpu/device_library.h"
#include "frontend/compile/compiled_eager.h"

namespace frit::frontend {
namespace {

const runtime::gpu::Properties& properties_of(Device gpu) {
  return runtime::gpu::Context::of(gpu).driver().properties();
}

codegen::gpu::Architecture architecture_of(Device gpu) {
  auto architecture = codegen::gpu::architecture_named(properties_of(gpu).architecture);
  architecture.driver_version = properties_of(gpu).driver_version;
  return architecture;
}

}  // namespace

ir::Target target_of(Device gpu, bool is_deterministic) {
  ir::Target target = architecture_of(gpu).target(is_deterministic);
  // A few blocks are alive at once, and they should leave a small GPU room for the model.
  constexpr std::size_t blocks_in_memory = 64;
  if (const auto share =
          static_cast<std::int64_t>(properties_of(gpu).memory_bytes / blocks_in_memory)) {
    target.block_bytes = std::min(target.block_bytes, share);
  }
  return target;
}

std::string kernel_source(Device gpu, const ir::Program& program) {
  const codegen::gpu::Architecture architecture = architecture_of(gpu);
  const std::string library = codegen::gpu::device_library(architecture);
  std::string source = codegen::gpu::source_text(program, architecture);
  return source.erase(source.find(library), library.size());
}

std::shared_ptr<const runtime::gpu::Executable> load_on(Device gpu, ir::Program program) {
  runtime::gpu::Image image;
  for (std::size_t number = 0; number < program.kernels.size(); ++number) {
    image.names.push_back(codegen::gpu::kernel_name(number));
  }
  if (!program.kernels.empty()) {
    const codegen::gpu::Architecture architecture = architecture_of(gpu);
    const std::string source = codegen::gpu::source_text(program, architecture);
    const auto& own_compiler = properties_of(gpu).compiler;
    image.bytes = own_compiler ? own_compiler(source) : codegen::gpu::compile(source, architecture);
  }
  return std::make_shared<runtime::gpu::Executable>(gpu, std::move(program), image,
                                                    run_primitive_on_gpu);
}

}  // namespace frit::frontend
