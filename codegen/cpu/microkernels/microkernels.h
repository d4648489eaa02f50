#pragma once

#include <string>

#include "codegen/cpu/jit/jit.h"
#include "runtime/cpu/microkernel_tables.h"

namespace frit::codegen::cpu {

/// What `object_file` and `library_for` need to make one microkernel.
struct MicrokernelSource {
  static constexpr const char* function = "microkernel";

  std::string key;
  Writer write;
};

/// The microkernel with the tiles of `target`, and only such instructions as `machine` has.
MicrokernelSource source_of(const runtime::MatmulMicrokernel& microkernel, const ir::Target& target,
                            const Machine& machine);
MicrokernelSource source_of(const runtime::AttentionMicrokernel& microkernel,
                            const ir::Target& target, const Machine& machine);
MicrokernelSource source_of(const runtime::MicrokernelName& name, const ir::Target& target,
                            const Machine& machine);

/// Microkernels with the tiles of any CPU. They run on the host, if slowly, and each is generated
/// when it is first needed.
runtime::MicrokernelTables jit_microkernels(const ir::Target& target);

/// Those for the host's own target. They last as long as the process.
const runtime::MicrokernelTables& host_microkernels();

}  // namespace frit::codegen::cpu
