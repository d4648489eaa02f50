#include "frontend/compare/partial_compile.h"

#include <frit/gpu.h>

#include <algorithm>

#include "frontend/dispatch/devices.h"
#include "frontend/dispatch/sandbox.h"
#include "runtime/eager/elements.h"

namespace frit::frontend {
namespace {

using runtime::Array;

/// The arrays, with copies in place of `originals` and of all that is not on the CPU.
std::vector<Array> with_copies(std::span<const Array> arrays, std::span<const Array> originals) {
  const Sandbox copies(originals, arrays, {});
  std::vector<Array> relocated;
  relocated.reserve(arrays.size());
  for (const Array& array : arrays) {
    relocated.push_back(copies.relocated(array));
  }
  return relocated;
}

bool is_reachable(const InputSource& source) {
  return source.kind == InputSource::Kind::tensor_argument ||
         source.kind == InputSource::Kind::captured;
}

std::vector<Array> run_variant(const Variant& variant, const std::vector<Array>& arrays,
                               std::span<const std::int64_t> symbols, int threads) {
  Inputs inputs({}, {}, *variant.spare_numbers);
  for (const Array& array : arrays) {
    inputs.arrays.push_back(&array);
  }
  std::vector<Array> results;
  for (const Tensor& result : variant.run(inputs, symbols, threads).tensors) {
    results.push_back(array_of(result));
  }
  return results;
}

/// A GPU reads the CPU's arrays, but what it writes must go there and come back.
std::vector<Array> run_on_gpu(const Variant& variant, const std::vector<Array>& arrays,
                              std::span<const std::int64_t> symbols) {
  std::vector<Array> moved = arrays;
  for (const std::size_t input : variant.written_inputs) {
    Array& array = moved[input];
    const auto [begin, end] = byte_range(array);
    const Array bytes =
        moved_to(variant.device, {DType::u8, {end - begin}, {1}, array.data + begin, array.owner});
    array.data = bytes.data - begin;
    array.owner = bytes.owner;
    array.device = bytes.device;
  }
  std::vector<Array> results = run_variant(variant, moved, symbols, 0);
  synchronize(variant.device);
  moved = with_copies(moved, {});
  for (const std::size_t input : variant.written_inputs) {
    runtime::eager::copy_elements(arrays[input], moved[input]);
  }
  for (std::size_t index = 0; index < results.size(); ++index) {
    const ir::Returned& returned = variant.program().boundary.results[index];
    if (returned.base == ir::Returned::Base::input) {
      results[index] = arrays[returned.index].view(evaluated(returned.type, symbols));
    }
  }
  return results;
}

}  // namespace

PartialCompile::PartialCompile(const Mismatch& mismatch)
    : mismatch_(mismatch),
      graph_(mismatch.variant.traced.graph),
      lifetimes_(graph_),
      inputs_(with_copies(mismatch.inputs, mismatch.inputs)) {
  const Variant& variant = mismatch.variant;
  for (std::size_t index = 0; index < inputs_.size(); ++index) {
    if (variant.sources[index].kind == InputSource::Kind::tensor_argument ||
        lifetimes_.is_written(graph_.inputs()[index])) {
      to_copy_.push_back(inputs_[index]);
    }
  }
}

GraphRun PartialCompile::start() const {
  return {graph_, lifetimes_, with_copies(inputs_, to_copy_), mismatch_.symbols};
}

GraphRun PartialCompile::start_in_f64() const {
  std::vector<Array> inputs(inputs_.size());
  std::ranges::transform(inputs_, inputs.begin(), widened);
  return {graph_, lifetimes_, inputs, mismatch_.symbols};
}

void PartialCompile::run_compiled(GraphRun& run, std::size_t cut) const {
  if (run.error() || cut <= run.cut()) {
    return;
  }
  // Schedules follow the sizes that the variant was compiled for, so those come first.
  Part part = compile(run.cut(), cut, mismatch_.variant.traced.symbols);
  const auto holds = [this](const ir::Guard& guard) { return guard.holds(mismatch_.symbols); };
  if (!std::ranges::all_of(part.variant.guards, holds)) {
    part = compile(run.cut(), cut, called_symbols());
  }

  const ir::Graph& graph = part.variant.traced.graph;
  std::vector<Array> arrays;
  arrays.reserve(part.inputs.size());
  for (std::size_t index = 0; index < part.inputs.size(); ++index) {
    const Array& array = run[part.inputs[index]];
    // Where a symbolic size is 1, eager may have made a view in place of a copy.
    const ir::TensorType type = evaluated(graph.type_of(graph.inputs()[index]), mismatch_.symbols);
    arrays.push_back(has_strides_of(type, array) ? array : copy_as(type, array));
  }
  run.run_with(cut, [&] {
    return part.variant.device.is_gpu()
               ? run_on_gpu(part.variant, arrays, mismatch_.symbols)
               : run_variant(part.variant, arrays, mismatch_.symbols, mismatch_.threads);
  });
}

Outcome PartialCompile::outcome_of(const GraphRun& run, std::span<const ir::ValueId> values) const {
  Outcome outcome{.error = run.error()};
  for (const ir::ValueId value : values) {
    outcome.results.push_back(run[value]);
  }
  for (std::size_t index = 0; index < inputs_.size(); ++index) {
    if (is_reachable(mismatch_.variant.sources[index])) {
      outcome.inputs.push_back(run[graph_.inputs()[index]]);
    }
  }
  return outcome;
}

std::vector<ir::SavedSymbol> PartialCompile::called_symbols() const {
  std::vector<ir::SavedSymbol> symbols = mismatch_.variant.traced.symbols;
  for (std::size_t index = 0; index < symbols.size(); ++index) {
    symbols[index].example = mismatch_.symbols[index];
  }
  return symbols;
}

PartialCompile::Part PartialCompile::compile(std::size_t first, std::size_t last,
                                             std::vector<ir::SavedSymbol> symbols) const {
  const Variant& whole = mismatch_.variant;
  const GraphScope scope(symbols, std::span(whole.guards).first(whole.guards_before_passes),
                         whole.traced.exact_layouts);
  Subgraph subgraph =
      subgraph_of(graph_, lifetimes_.window(first, last), lifetimes_.live_results(first, last));

  Part part;
  part.inputs = std::move(subgraph.inputs);
  Variant& variant = part.variant;
  variant.traced = {std::move(subgraph.graph), std::move(symbols), scope.guards(),
                    scope.exact_layouts};
  variant.device = whole.device;
  variant.result_devices.resize(variant.traced.graph.outputs().size());
  for (const ir::ValueId value : part.inputs) {
    const auto input = std::ranges::find(graph_.inputs(), value);
    variant.may_freeze.push_back(input != graph_.inputs().end() &&
                                 whole.may_freeze[input - graph_.inputs().begin()]);
  }
  compile_traced(variant, mismatch_.threads);
  return part;
}

}  // namespace frit::frontend
