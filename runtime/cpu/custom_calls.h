#pragma once

#include <span>

#include "ir/ops/primitives/primitives.h"
#include "ir/program/library_call.h"
#include "runtime/core/array.h"
#include "runtime/core/machine_code.h"

namespace frit::runtime {

/// The code behind some custom calls. Only `MachineCode` refers to it, so that a program which
/// makes no such call need not link it.
struct CustomCallLibrary {
  void (*run)(const ir::Call<Array>& call, std::span<const Array> results,
              const Microkernels& microkernels, int threads);
  /// Loads every microkernel that the call could need.
  void (*prepare)(const ir::CustomCall& call, const Microkernels& microkernels);
};

// Generated object files refer to these by name.
extern "C" const CustomCallLibrary frit_fft_library;
extern "C" const CustomCallLibrary frit_linalg_library;

/// Any other custom call is linear algebra.
inline bool is_fft(const ir::CustomCall& custom) {
  return ir::kind_of(custom.call) == ir::prim::Kind::fft;
}

}  // namespace frit::runtime
