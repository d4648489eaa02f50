#include "codegen/cpu/microkernels/attention_kernels.h"

#include "codegen/cpu/microkernels/attention_writer.h"
#include "ir/base/fail.h"

namespace frit::codegen::cpu {
namespace {

using Shape = runtime::AttentionKernelShape;

runtime::AttentionKernels::Table::Code generate(const AttentionRequest& request) {
  const Shape shape = request.shape;
  const std::string key = fmt::format("attention {} {} {}: {}", name_of(request.dtype),
                                      request.dot.name(), request.vector_bytes, shape.number());
  const auto library = library_for(key, [&](Module& module) {
    if (shape.kind == Shape::Kind::softmax || shape.kind == Shape::Kind::gradients) {
      write_attention_scores(module, request);
    } else {
      write_attention_tiles(module, request);
    }
  });
  return {library->find<void (*)(void*)>(MicrokernelWriter::kernel_name), library};
}

/// Never destroyed, because compiled functions in users' statics may outlive ours.
template <DType dtype>
const runtime::AttentionKernels& host_kernels() {
  static const auto* const kernels = new auto(make_attention_kernels(dtype, host_target()));
  return *kernels;
}

}  // namespace

runtime::AttentionKernels make_attention_kernels(DType dtype, ir::Target target) {
  ensure(ir::is_floating(dtype), "attention is in a floating dtype");
  return {dtype, target, runtime::AttentionKernels::Table([=](Shape shape) {
            const DotProduct dot(shape.is(Shape::pairs) ? dtype : ir::widened(dtype), target);
            return generate({dtype, target.vector_bytes, shape, dot});
          })};
}

const runtime::AttentionKernels& attention_kernels(DType dtype) {
  using enum DType;
  switch (dtype) {
    case f16:
      return host_kernels<f16>();
    case bf16:
      return host_kernels<bf16>();
    case f32:
      return host_kernels<f32>();
    default:
      return host_kernels<f64>();
  }
}

}  // namespace frit::codegen::cpu
