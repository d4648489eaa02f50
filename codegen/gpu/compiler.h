#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ir/base/target.h"
#include "ir/program/program.h"

namespace frit::codegen::gpu {

enum class Dialect : std::uint8_t { cuda, hip };

struct Architecture {
  Dialect dialect = Dialect::cuda;
  /// Such as "sm_90" or "gfx942".
  std::string name;
  int warp_lanes = 32;
  /// Of the driver that will load the code, as in runtime::gpu::Properties. It is 0 if none will.
  int driver_version = 0;

  [[nodiscard]] ir::Target target(bool is_deterministic = false) const {
    using enum ir::Target::Architecture;
    return {.architecture = dialect == Dialect::cuda ? cuda : hip,
            .vector_bytes = 16,
            .warp_lanes = warp_lanes,
            .is_deterministic = is_deterministic};
  }
};

/// Raises if the name is of no architecture that frit knows. AMD's feature suffixes, as in
/// "gfx90a:sramecc+:xnack-", are dropped: code compiled without them runs under any setting.
Architecture architecture_named(std::string_view name);

/// The name of `program.kernels[number]` in the source and in the binary.
std::string kernel_name(std::size_t number);

/// The complete source of a program that was scheduled for the architecture's target. It includes
/// no header. Every parameter of a kernel is 8 bytes. In order, they are:
///
/// - a pointer for each of the launch's `buffers`, aligned to its elements at least;
/// - an i64 for each of its `sizes`;
/// - a pointer to scratch, aligned to 16 bytes, and an i64, the launch's `scratch_bytes`: each
///   block of the grid uses that many. If that is 0, the pointer may be null;
/// - a pointer to a runtime::Fault, aligned to 16 bytes, and an i64 `first_check`. If the launch's
///   check `n` fails while the record's `check` is 0, that becomes `first_check + n + 1`. This
///   takes no atomics, so the record may be in pinned host memory. A launch with no `failures` does
///   not touch it.
///
/// Blocks and the grid have one dimension, and there is no dynamic shared memory. No buffer needs
/// to be zeroed.
std::string source_text(const ir::Program& program, const Architecture& architecture);

/// The source relies on these for IEEE arithmetic with no contraction.
std::vector<std::string> options_for(const Architecture& architecture);

/// What the vendor's driver loads: a CUBIN from NVRTC, PTX if the GPU is newer than NVRTC, or a
/// code object from hiprtc. The compiler is loaded on first use, and what it makes is cached on
/// disk.
std::string compile(const std::string& source, const Architecture& architecture);

/// NVRTC's PTX, headed by the assembler's report of registers and spills.
std::string ptx_text(const std::string& source, const Architecture& architecture);

/// Whether the dialect's compiler can be loaded.
bool has_compiler(Dialect dialect);

}  // namespace frit::codegen::gpu
