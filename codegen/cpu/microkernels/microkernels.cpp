#include "codegen/cpu/microkernels/microkernels.h"

namespace frit::codegen::cpu {

MicrokernelSource source_of(const runtime::MicrokernelName& name, const ir::Target& target,
                            const Machine& machine) {
  return std::visit([&](const auto& one) { return source_of(one, target, machine); }, name);
}

runtime::MicrokernelTables jit_microkernels(const ir::Target& target) {
  const auto load = [target](const runtime::MicrokernelName& name) -> runtime::LoadedMicrokernel {
    const MicrokernelSource source = source_of(name, target, Machine::host());
    const auto library = library_for(source.key, source.write);
    return {library->find<runtime::AnyFunction>(MicrokernelSource::function), library};
  };
  return {target, load};
}

const runtime::MicrokernelTables& host_microkernels() {
  // Never destroyed, because compiled functions in users' statics may outlive ours.
  static const auto* const tables = new auto(jit_microkernels(host_target()));
  return *tables;
}

}  // namespace frit::codegen::cpu
