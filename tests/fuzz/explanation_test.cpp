// Explanations of random programs, against the programs that were really compiled.

#include "frontend/explain/explanation.h"

#include <doctest/doctest.h>

#include <set>

#include "frontend/compile/variant_cache.h"
#include "fuzz/generator.h"
#include "ir/program/loops.h"
#include "support/emulated_gpu.h"

namespace frit::fuzz {
namespace {

using frontend::Explanation;

std::vector<ir::BufferId> buffers_of(const ir::Step& launch) {
  if (const auto* library_call = std::get_if<ir::LibraryCall>(&launch)) {
    std::vector<ir::BufferId> buffers = library_call->reads();
    buffers.push_back(library_call->result);
    return buffers;
  }
  return std::get<ir::Launch>(launch).buffers;
}

/// A branch or a loop has buffers of its own, also where a loop is one kernel.
bool has_own_buffers(const Explanation::Step& step, const ir::Program& program) {
  const auto* launch = std::get_if<ir::Launch>(&step.launches.back());
  return ir::is_control_flow(step.launches.back()) ||
         (launch != nullptr && program.kernels[launch->kernel]->has_recurrence);
}

void check_step(const Explanation& explanation, std::size_t index, const ir::Program& program,
                bool is_on_cpu) {
  CAPTURE(index);
  const Explanation::Step& step = explanation.steps[index];
  std::set<ir::BufferId> known;
  for (const Explanation::Access& read : step.reads) {
    known.insert(read.value);
    if (read.writer) {
      REQUIRE(*read.writer < index);
      CHECK(!read.why_apart.empty());
      CHECK(!explanation.values[read.value].why_stored.empty());
      const auto& writes = explanation.steps[*read.writer].writes;
      CHECK(std::ranges::count(writes, read.value, &Explanation::Access::value) == 1);
    }
  }
  for (const Explanation::Access& write : step.writes) {
    known.insert(write.value);
  }
  // A GPU's schedule adds buffers of its own, and a step with no result may still write one.
  if (is_on_cpu && !step.writes.empty() && !has_own_buffers(step, program)) {
    for (const ir::BufferId buffer : buffers_of(step.launches.front())) {
      CAPTURE(buffer);
      CHECK(known.contains(buffer));
    }
  }
}

void check_explanation(std::uint64_t seed, Device device) {
  CAPTURE(seed);
  const Program program = generate(seed);
  const auto compiled =
      compile([&](const Tensors& inputs, const Scalar& number,
                  const Size& count) { return program.results(inputs, {number, count}); },
              program.options);
  const Call& call = program.calls.front();
  const detail::Leaves arguments = detail::leaves_of(make_arguments(call, device).tensors,
                                                     call.numbers.number, call.numbers.count);
  frontend::VariantCache::Match match;
  try {
    match = detail::CompiledAccess::function(compiled).cache().prepare(
        detail::CompiledAccess::body(compiled), arguments);
  } catch (const Error& error) {
    // Some programs are meant to raise.
    CHECK(error.kind() != Error::Kind::internal);
    return;
  }

  const auto& [variant, symbols] = match;
  const Explanation explanation = frontend::explain(*variant, symbols);
  INFO(compiled.dump("graph"), compiled.dump("loops"));
  std::size_t launches = 0;
  for (std::size_t index = 0; index < explanation.steps.size(); ++index) {
    check_step(explanation, index, variant->program(), !device.is_gpu());
    launches += explanation.steps[index].launches.size();
  }
  CHECK(launches == ir::count_taken(variant->program().steps, symbols));
  if (seed % 16 == 0) {
    CHECK(compiled.dump("html").ends_with("</html>\n"));
  }
}

TEST_CASE("an explanation covers every launch and buffer, and has a reason for every boundary") {
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    check_explanation(seed, Device());
  }
  for (std::uint64_t seed = 0; seed < 2; ++seed) {
    check_explanation(seed, testing::gpu_for_tests(Device::Kind::cuda));
  }
}

}  // namespace
}  // namespace frit::fuzz
