// What every call of a compiled function goes through.

#include "frontend/compile/variant.h"

#include <algorithm>

#include "frontend/compile/frozen.h"
#include "frontend/compile/traps.h"
#include "frontend/dispatch/access.h"
#include "frontend/dispatch/determinism.h"
#include "frontend/dispatch/devices.h"
#include "frontend/dispatch/sandbox.h"
#include "frontend/trace/replay.h"
#include "ir/base/fail.h"
#include "ir/sizes/bound_symbols.h"
#include "ir/sizes/symbols.h"
#include "runtime/core/write_watch.h"
#include "runtime/gpu/executable.h"

namespace frit::frontend {
namespace {

using runtime::Array;

std::string describe_failure(const ir::Guard& guard, const Signature& signature,
                             std::span<const std::int64_t> symbols) {
  std::string text = fmt::format("the guard {} failed", to_string(guard));
  for (const int symbol : ir::symbols_in(guard)) {
    text += fmt::format("; s{} is {}, now {}", symbol, describe_symbol(signature, symbol),
                        symbols[symbol]);
  }
  return text;
}

/// Whether a written input overlaps another input. They are sorted by address, so that a function
/// that writes hundreds of them stays cheap.
bool any_written_overlap(std::span<const Array* const> arrays,
                         std::span<const std::size_t> written) {
  struct Extent {
    const std::byte* begin;
    const std::byte* end;
    const Array* array;
    bool is_written;
  };
  detail::SmallVector<Extent, 16> extents;
  extents.reserve(arrays.size());
  for (const Array* array : arrays) {
    const runtime::ByteRange range = byte_range(*array);
    extents.push_back({array->data + range.begin, array->data + range.end, array, false});
  }
  for (const std::size_t input : written) {
    extents[input].is_written = true;
  }
  std::ranges::sort(extents, {}, &Extent::begin);
  for (const Extent* low = extents.begin(); low != extents.end(); ++low) {
    for (const Extent* high = low + 1; high != extents.end() && high->begin < low->end; ++high) {
      if ((low->is_written || high->is_written) && may_overlap(*low->array, *high->array)) {
        return true;
      }
    }
  }
  return false;
}

runtime::Results run_on_gpu(const Variant& variant, const Inputs& inputs,
                            std::span<const std::int64_t> symbols, std::span<std::int64_t> bound) {
  const auto draws = [](const ir::Node& node) {
    return node.kind == ir::Node::Kind::call && node.call.op->traits.random;
  };
  if (std::ranges::any_of(variant.traced.graph.nodes(), draws)) {
    runtime::gpu::Queue(variant.device).require_fresh_draws();
  }
  auto arrays = inputs.arrays;
  const auto frozen = variant.frozen ? variant.frozen->values_for(arrays, symbols, 0) : nullptr;
  if (frozen != nullptr) {
    std::ranges::transform(*frozen, std::back_inserter(arrays),
                           [](const Array& value) { return &value; });
  }
  runtime::Results results = variant.gpu_executable->run(arrays, symbols, bound);
  std::vector<Array*> misplaced;
  for (std::size_t index = 0; index < results.size(); ++index) {
    if (results[index].device != variant.result_devices[index]) {
      misplaced.push_back(&results[index]);
    }
  }
  if (!misplaced.empty()) {
    bring_to_cpu(misplaced);
  }
  return results;
}

runtime::Results run_on_cpu(const Variant& variant, const Inputs& inputs,
                            std::span<const std::int64_t> symbols, int threads,
                            std::span<double> step_seconds, std::span<std::int64_t> bound) {
  if (variant.frozen == nullptr) {
    return variant.executable->run(inputs.arrays, symbols, threads, step_seconds, bound);
  }
  const auto values = variant.frozen->values_for(inputs.arrays, symbols, threads);
  auto arrays = inputs.arrays;
  for (const Array& value : *values) {
    arrays.push_back(&value);
  }
  return variant.executable->run(arrays, symbols, threads, step_seconds, bound);
}

}  // namespace

bool Variant::accepts(const detail::Leaves& arguments, Symbols& symbols,
                      std::string* reason) const {
  symbols.resize(traced.symbols.size());
  return signature.match(arguments, symbols, reason) && guards_hold(arguments, symbols, reason);
}

bool Variant::guards_hold(const detail::Leaves& arguments, const Symbols& symbols,
                          std::string* reason) const {
  if (device.is_gpu() && is_deterministic != requires_determinism()) {
    if (reason != nullptr) {
      *reason = "use_deterministic_algorithms has changed";
    }
    return false;
  }
  const auto holds = [&](const ir::Guard& guard) { return satisfies(guard, symbols, reason); };
  return std::ranges::all_of(guards, holds) &&
         (float_guards.empty() || float_guards.hold(arguments, symbols, reason));
}

bool Variant::satisfies(const ir::Guard& guard, std::span<const std::int64_t> symbols,
                        std::string* reason) const {
  const bool is_checked_later = !bound_symbols.empty() && ir::last_needed(guard, bound_symbols);
  const bool holds = is_checked_later || guard.holds(symbols);
  if (!holds && reason != nullptr) {
    *reason = describe_failure(guard, signature, symbols);
  }
  return holds;
}

void Variant::prepare() const {
  if (executable) {
    executable->prepare();
  }
  if (frozen && executable) {
    frozen->setup().prepare();
  }
}

void Variant::pack_weights(std::span<const std::int64_t> symbols, int threads) const {
  if (frozen == nullptr) {
    return;
  }
  const Array unread;
  std::vector<const Array*> arrays(sources.size(), &unread);
  for (const std::size_t input : frozen->inputs()) {
    if (sources[input].kind != InputSource::Kind::captured) {
      return;
    }
    arrays[input] = &array_of(sources[input].captured);
  }
  static_cast<void>(frozen->values_for(arrays, symbols, threads));
}

Inputs Variant::inputs_for(const detail::Leaves& arguments) const {
  return {sources, arguments, *spare_numbers};
}

bool Variant::writes_are_isolated(const Inputs& inputs) const {
  if (written_inputs.empty()) {
    return true;
  }
  bool overlaps_itself = false;
  for (const std::size_t input : written_inputs) {
    const Array& array = *inputs.arrays[input];
    if (array.read_only) {
      fail(Error::Kind::argument, "the function writes input '{}', {}, which is read-only memory",
           input_name(input), to_string(array.type()));
    }
    overlaps_itself = overlaps_itself || may_overlap_itself(array);
  }
  return !overlaps_itself && !any_written_overlap(inputs.arrays, written_inputs);
}

detail::Leaves Variant::run(const Inputs& inputs, std::span<const std::int64_t> symbols,
                            int threads, std::span<double> step_seconds, Symbols* bound) const {
  const bool binds = !bound_symbols.empty();
  Symbols found;
  found.resize(binds ? symbols.size() : 0);
  std::ranges::copy(symbols.first(found.size()), found.begin());
  detail::Leaves results = binds ? detail::Leaves() : plain_results(symbols);
  for (const std::size_t input : written_inputs) {
    runtime::note_write(*inputs.arrays[input]);
  }
  const auto on_cpu = [&] {
    return run_on_cpu(*this, inputs, symbols, threads, step_seconds, found);
  };
  for (Array& array : device.is_gpu() ? run_on_gpu(*this, inputs, symbols, found)
                                      : run_without_false_traps(*this, inputs, symbols, on_cpu)) {
    if (array.rank() > 1) {
      // Raises if a view has too many elements to count, which no allocation has checked.
      byte_range(array);
    }
    results.tensors.push_back(make_tensor(std::move(array)));
  }
  if (binds) {
    results.scalars = plain_results(found).scalars;
    results.structure = result_structure;
    if (bound != nullptr) {
      *bound = found;
    }
  }
  return results;
}

bool Variant::draws() const {
  return std::ranges::count(sources, InputSource::Kind::random_key, &InputSource::kind) > 0;
}

detail::Leaves Variant::run_eagerly(const Inputs& inputs,
                                    std::span<const std::int64_t> symbols) const {
  std::vector<Tensor> tensors;
  tensors.reserve(inputs.arrays.size());
  // The graph does not say where its values are, so all that might not mix goes to the device.
  const DefaultDevice scope(device);
  for (const Array* array : inputs.arrays) {
    tensors.push_back(make_tensor(array->rank() > 0 ? moved_to(device, *array) : *array));
  }
  ir::Shape values(symbols.begin(), symbols.end());
  std::vector<std::int64_t> found(symbols.begin(), symbols.end());
  const auto check_guards = [&](int symbol) {
    found[symbol] = values[symbol].constant();
    for (const ir::Guard& guard : traced.guards) {
      if (ir::last_needed(guard, bound_symbols) == symbol && !guard.holds(found)) {
        // Inputs may have been written, so no other variant can take over.
        throw Error(Error::Kind::shape, describe_failure(guard, signature, found));
      }
    }
  };
  const std::vector<Tensor> outputs = replay(traced.graph, tensors, values, check_guards);
  detail::Leaves results = plain_results(found);
  results.tensors = outputs;
  std::ranges::transform(results.tensors, result_devices, results.tensors.begin(),
                         [](const Tensor& result, Device device) { return result.to(device); });
  return results;
}

detail::Leaves Variant::plain_results(std::span<const std::int64_t> symbols) const {
  detail::Leaves results{.structure = result_structure};
  for (const auto& scalar : result_scalars) {
    const auto* size = std::get_if<ir::SymInt>(&scalar);
    results.scalars.push_back(size != nullptr ? Scalar(evaluate(*size, symbols))
                                              : std::get<Scalar>(scalar));
  }
  return results;
}

const ir::Program& Variant::program() const {
  return device.is_gpu() ? gpu_executable->program() : executable->program();
}

const std::string& Variant::input_name(std::size_t input) const {
  return traced.graph.node_of(traced.graph.inputs()[input]).name;
}

}  // namespace frit::frontend
