#include "frontend/aot/weight_store.h"

#include <algorithm>

#include "codegen/cpu/compiler.h"
#include "codegen/cpu/microkernels/microkernels.h"
#include "frontend/dispatch/access.h"
#include "ir/base/fail.h"

namespace frit::frontend::aot {
namespace {

using runtime::Array;

std::vector<bool> written_inputs(const ir::Boundary& boundary) {
  std::vector<bool> is_written(boundary.inputs.size());
  for (const ir::Destination& destination : boundary.destinations) {
    if (destination.input) {
      is_written[*destination.input] = true;
    }
  }
  return is_written;
}

/// A weight that only the setup reads is not among them.
std::vector<bool> used_inputs(const passes::Compilation& compilation) {
  const ir::Graph& graph = compilation.decomposed;
  const ir::Boundary& boundary = compilation.program.boundary;
  ensure(graph.inputs().size() == boundary.inputs.size(), "a program has its graph's inputs");
  std::vector<bool> is_operand(graph.nodes().size());
  for (const ir::Node& node : graph.nodes()) {
    for (const ir::ValueId operand : node.call.operands) {
      is_operand[operand.node] = true;
    }
  }
  std::vector<bool> is_used = written_inputs(boundary);
  for (std::size_t input = 0; input < is_used.size(); ++input) {
    is_used[input] = is_used[input] || is_operand[graph.inputs()[input].node];
  }
  for (const ir::Returned& returned : boundary.results) {
    if (returned.base == ir::Returned::Base::input) {
      is_used[returned.index] = true;
    }
  }
  return is_used;
}

/// The JIT would merge such weights, or run the call eagerly.
void refuse_overlaps(const Variant& variant, std::span<const Array* const> inputs,
                     std::size_t written) {
  for (std::size_t other = 0; other < variant.sources.size(); ++other) {
    if (other == written
            ? may_overlap_itself(*inputs[written])
            : variant.may_freeze[other] && may_overlap(*inputs[written], *inputs[other])) {
      fail(Error::Kind::unsupported,
           "the model writes the weight '{}', whose elements share memory with '{}'; that cannot "
           "be built ahead of time, so clone one",
           variant.input_name(written), variant.input_name(other));
    }
  }
}

}  // namespace

std::vector<std::optional<std::size_t>> WeightStore::add(const Plan& plan) {
  const Array not_a_weight;
  std::vector<const Array*> inputs;
  inputs.reserve(plan.compilation.program.boundary.inputs.size());
  for (const InputSource& source : plan.variant.sources) {
    inputs.push_back(source.captured.defined() ? &array_of(source.captured) : &not_a_weight);
  }
  const runtime::Results computed = run_setup(plan, inputs);
  for (const Array& value : computed) {
    inputs.push_back(&value);
  }

  const std::vector<bool> is_used = used_inputs(plan.compilation);
  const std::vector<bool> is_written = written_inputs(plan.compilation.program.boundary);
  std::vector<std::optional<std::size_t>> positions(inputs.size());
  for (std::size_t input = 0; input < inputs.size(); ++input) {
    if (inputs[input] == &not_a_weight || !is_used[input]) {
      continue;
    }
    if (is_written[input]) {
      refuse_overlaps(plan.variant, inputs, input);
    }
    positions[input] = add(*inputs[input], is_written[input]);
  }
  return positions;
}

/// It runs on the host, whatever the target is, and packs the weights into the target's panels.
runtime::Results WeightStore::run_setup(const Plan& plan,
                                        std::span<const Array* const> inputs) const {
  const std::optional<ir::Program>& setup = plan.compilation.setup;
  if (!setup) {
    return {};
  }
  const runtime::MicrokernelTables microkernels = codegen::cpu::jit_microkernels(target_);
  runtime::MachineCode code = codegen::cpu::compile(*setup, threads_);
  code.microkernels = &microkernels;
  Symbols symbols(plan.variant.traced.symbols.size());
  std::ranges::transform(plan.variant.traced.symbols, symbols.begin(), &ir::SavedSymbol::example);
  return runtime::Executable(*setup, std::move(code)).run(inputs, symbols, threads_);
}

std::size_t WeightStore::add(const Array& array, bool is_written) {
  const runtime::ByteRange range = byte_range(array);
  const std::span<const std::byte> bytes(array.data + range.begin, array.data + range.end);
  if (is_written && !bytes.empty()) {
    if (const auto [known, is_new] = state_.try_emplace(array.data, weights_.size()); !is_new) {
      return known->second;
    }
  }
  const auto is_zero = [](std::byte each) { return each == std::byte{0}; };
  const bool is_stored = !is_written || !std::ranges::all_of(bytes, is_zero);
  weights_.push_back({.start = is_stored ? std::optional(file_.add(bytes)) : std::nullopt,
                      .bytes = std::ssize(bytes),
                      .origin = -range.begin,
                      .is_written = is_written});
  return weights_.size() - 1;
}

}  // namespace frit::frontend::aot
