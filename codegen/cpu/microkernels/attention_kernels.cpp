#include "codegen/cpu/microkernels/attention_writer.h"
#include "codegen/cpu/microkernels/microkernels.h"
#include "ir/base/fail.h"

namespace frit::codegen::cpu {

MicrokernelSource source_of(const runtime::AttentionMicrokernel& microkernel,
                            const ir::Target& target, const Machine& machine) {
  using Shape = runtime::AttentionKernelShape;
  const auto [dtype, shape] = microkernel;
  ensure(ir::is_floating(dtype), "attention is in a floating dtype");
  const DotProduct dot(shape.is(Shape::pairs) ? dtype : ir::widened(dtype), target, machine);
  const AttentionRequest request{dtype, target.vector_bytes, shape, dot};
  const bool takes_scores =
      shape.kind == Shape::Kind::softmax || shape.kind == Shape::Kind::gradients;
  const auto write = takes_scores ? write_attention_scores : write_attention_tiles;
  return {fmt::format("attention {} {} {}: {}", name_of(dtype), dot.name(), target.vector_bytes,
                      shape.number()),
          [=](Module& module) { write(module, request); }};
}

}  // namespace frit::codegen::cpu
