#pragma once

#include <frit/compile.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "frontend/compile/inputs.h"
#include "frontend/compile/signature.h"
#include "frontend/compile/trace_arguments.h"
#include "frontend/trace/trace.h"
#include "ir/format/graph_json.h"
#include "runtime/cpu/executable.h"

namespace frit::runtime::gpu {
class Executable;
}  // namespace frit::runtime::gpu

namespace frit::frontend {

class Frozen;
class LastTimings;
class VariantCache;
namespace live {
struct Script;
}  // namespace live

/// The values of a variant's symbols in one call.
using Symbols = detail::SmallVector<std::int64_t, 16>;

/// One trace of a function, compiled, with the conditions under which it may run.
struct Variant {
  Signature signature;
  /// The guards that the trace and the passes recorded, over all the signature's symbols.
  std::vector<ir::Guard> guards;
  /// The sizes that depend on data. A guard that mentions one is checked while the call runs.
  std::vector<int> bound_symbols;
  FloatGuards float_guards;
  std::vector<InputSource> sources;
  /// See `Trace::skipped_flow_keys`.
  std::size_t skipped_flow_keys = 0;
  /// The tape that a live call checks its ops against. Null for a function that is traced once.
  std::shared_ptr<const live::Script> script;

  /// The traced graph. Its guards are only those of the trace, with solved symbols substituted.
  ir::SavedGraph traced;
  /// The results other than tensors.
  std::vector<std::variant<Scalar, ir::SymInt>> result_scalars;
  std::string result_structure;
  /// Whether the results are followed by reference parameters that the body assigned.
  bool assigns_parameters = false;
  /// The device that runs the whole variant, and the device of each tensor that it returns.
  Device device;
  std::vector<Device> result_devices;
  /// On a GPU, the setting of `use_deterministic_algorithms` that it serves.
  bool is_deterministic = false;

  ir::Graph decomposed;
  /// One of these two is set.
  std::optional<runtime::Executable> executable;
  std::shared_ptr<const runtime::gpu::Executable> gpu_executable;
  /// Computes the executable's extra inputs from frozen weights. Null if nothing is frozen.
  std::shared_ptr<const Frozen> frozen;
  std::vector<std::size_t> written_inputs;
  /// The same graph, compiled for calls whose inputs overlap. See overlaps.h.
  std::shared_ptr<VariantCache> merged;
  std::vector<Stats::Phase> phases;

  /// Why the variant before it could not serve. Empty for the first.
  std::string recompile_reason;
  /// These two and `traced` are the passes' inputs, kept so that an explanation can run them again.
  std::size_t guards_before_passes = 0;
  std::vector<bool> may_freeze;
  std::shared_ptr<LastTimings> last_timings;
  std::unique_ptr<SpareNumbers> spare_numbers = std::make_unique<SpareNumbers>();

  /// Whether it serves these arguments. Binds the symbols or, if `reason` is not null, says why
  /// not.
  bool accepts(const detail::Leaves& arguments, Symbols& symbols,
               std::string* reason = nullptr) const;
  /// The same for all its guards, once the signature has bound the symbols.
  bool guards_hold(const detail::Leaves& arguments, const Symbols& symbols,
                   std::string* reason) const;
  /// Whether one guard holds. If it does not, and `reason` is not null, says why.
  bool satisfies(const ir::Guard& guard, std::span<const std::int64_t> symbols,
                 std::string* reason) const;

  /// Finishes compiling, so that no call has to generate any code.
  void prepare() const;
  /// Computes now what the first call would compute from frozen weights, so that forked processes
  /// share it. It does nothing unless all of those weights are captured.
  void pack_weights(std::span<const std::int64_t> symbols, int threads) const;

  /// The arrays for one call, which point into `arguments`. This draws the call's random keys.
  [[nodiscard]] Inputs inputs_for(const detail::Leaves& arguments) const;
  /// Whether no written input overlaps itself or another input. Raises if one is read-only.
  [[nodiscard]] bool writes_are_isolated(const Inputs& inputs) const;

  /// Runs the machine code, which needs isolated writes. On a CPU it can time each step. Unless
  /// `bound` is null it receives the symbols, with the sizes that depend on data.
  [[nodiscard]] detail::Leaves run(const Inputs& inputs, std::span<const std::int64_t> symbols,
                                   int threads, std::span<double> step_seconds = {},
                                   Symbols* bound = nullptr) const;
  /// Runs the traced graph op by op.
  [[nodiscard]] detail::Leaves run_eagerly(const Inputs& inputs,
                                           std::span<const std::int64_t> symbols) const;

  /// Whether a call draws random keys.
  [[nodiscard]] bool draws() const;

  /// All of the results but the tensors.
  [[nodiscard]] detail::Leaves plain_results(std::span<const std::int64_t> symbols) const;
  [[nodiscard]] const ir::Program& program() const;
  [[nodiscard]] const std::string& input_name(std::size_t input) const;
};

/// Traces the body on stand-ins for the arguments, and compiles it. The state that the body adds is
/// appended to `arguments`.
Variant compile_variant(const StatefulBody& body, detail::Leaves& arguments,
                        const Dynamism& dynamism);
/// Only traces a body. The variant can be saved or dumped as a graph, but cannot run.
Variant trace_variant(const detail::Body& body, const detail::Leaves& arguments,
                      const Dynamism& dynamism);
/// The part of a compile that follows tracing. It needs `traced`, `device` and `may_freeze`, and
/// runs under the SymbolScope of the graph's symbols.
void compile_traced(Variant& variant, int threads);

}  // namespace frit::frontend
