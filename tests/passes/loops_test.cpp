// The loop passes that every backend shares, each seen through the form that it prints.

#include <doctest/doctest.h>

#include "ir/sizes/guards.h"
#include "loop_forms.h"

namespace frit::passes {
namespace {

const auto softmax = [](const Value& x) { return call("softmax", x, -1); };

TEST_CASE("lowering: a pointwise chain and its views are one stage") {
  const auto chain = [](const Value& x) { return exp(permute(x, {1, 0}) + 1) * 2; };
  const std::string stages = forms_of(chain, floats_of({30, 20})).stages;
  CHECK_MESSAGE(occurrences(stages, "stage ") == 1, stages);
  CHECK(occurrences(stages, "stage b1: map") == 1);
  CHECK(occurrences(stages, "b1: f32[20, 30] by [1, 20], output0") == 1);
}

TEST_CASE("lowering: reductions and costly shared values get stages, and matmuls stay calls") {
  const std::string stages = forms_of(softmax, floats_of({64, 1000})).stages;
  CHECK_MESSAGE(occurrences(stages, ": reduce\n") == 2, stages);
  CHECK(occurrences(stages, "exp(") == 1);

  const auto square = [](const Value& x) { return call("matmul", x, x); };
  const std::string calls = forms_of(square, floats_of({64, 64})).stages;
  CHECK_MESSAGE(occurrences(calls, "b1 = matmul(b0") == 1, calls);
  CHECK(occurrences(calls, "stage ") == 0);
}

TEST_CASE("fusion: stages that share their rows form one group") {
  const std::string groups = forms_of(softmax, floats_of({64, 1000})).groups;
  CHECK_MESSAGE(occurrences(groups, "group ") == 1, groups);
  CHECK(occurrences(groups, " < 64:") == 1);
}

TEST_CASE("fusion: a reader of every row waits for the whole writer") {
  const auto crossed = [](const Value& x) { return x * sum(x, {1}); };
  const std::string groups = forms_of(crossed, floats_of({3000, 3000})).groups;
  CHECK_MESSAGE(occurrences(groups, "group ") == 2, groups);
}

TEST_CASE("forming kernels: values within a row go to registers and scratch") {
  const std::string kernels = forms_of(softmax, floats_of({64, 1000})).kernels;
  CHECK_MESSAGE(occurrences(kernels, " < 1000:") == 3, kernels);
  CHECK(occurrences(kernels, "kernel with 4032 bytes of scratch") == 1);
  // Only the input and the output are left as buffers.
  CHECK(occurrences(kernels, " by [") == 2);
}

TEST_CASE("forming kernels: reductions of the same row share a sweep") {
  const auto range = [](const Value& x) { return amax(x, {1}) - amin(x, {1}); };
  const std::string kernels = forms_of(range, floats_of({64, 1000})).kernels;
  CHECK_MESSAGE(occurrences(kernels, " < 1000:") == 1, kernels);
  CHECK(occurrences(kernels, " <- ") == 2);
}

TEST_CASE("in place: a write goes straight to its input, unless the old value is still read") {
  const auto bump = [](const Value& x) { return call("copy_", x, x + 1); };
  const Forms direct = forms_of(bump, floats_of({100}));
  CHECK_MESSAGE(occurrences(direct.kernels, "in place over b0") == 1, direct.kernels);
  CHECK(direct.program.steps.size() == 1);
  CHECK(direct.program.slots.empty());

  const auto reverse = [](const Value& x) {
    return call("copy_", x, call("flip", x, ir::Axes{0}));
  };
  const Forms copied = forms_of(reverse, floats_of({100}));
  CHECK_MESSAGE(occurrences(copied.kernels, "in place") == 0, copied.kernels);
  CHECK(copied.program.steps.size() == 2);
}

TEST_CASE("in place: writing one row does not copy the others") {
  const auto set_row = [](const Value& x, const Value& row) {
    call("copy_", call("select", x, 0, 7), row);
    return row;
  };
  const Forms forms = forms_of(set_row, floats_of({50, 100}), floats_of({100}));
  CHECK_MESSAGE(occurrences(forms.groups, "group ") == 2, forms.groups);
  CHECK_MESSAGE(occurrences(forms.kernels, "kernel with") == 1, forms.kernels);
}

TEST_CASE("memory planning: temporaries reuse each other's ranges, and borrow the result") {
  const auto powers = [](const Value& x) {
    Value power = x;
    for (int step = 0; step < 8; ++step) {
      power = call("matmul", power, x);
    }
    return power;
  };
  const Forms forms = forms_of(powers, floats_of({64, 64}));
  REQUIRE_MESSAGE(forms.program.slots.size() == 1, forms.loops);
  CHECK(forms.program.slots[0].bytes.constant() <= 2 * 64 * 64 * 4);
  CHECK(occurrences(forms.loops, "output0 = ") > 1);
}

TEST_CASE("short sizes: they get a branch with constants and slots of its own, and no guard") {
  ir::SymbolScope scope;
  const ir::SymInt rows = scope.make_symbol(50000);
  const ir::SymInt width = scope.make_symbol(3);
  const auto standardize = [](const Value& x) { return x / sum(exp(x - sum(x, {0})), {0}); };
  const Forms forms = forms_of(standardize, floats_of({rows, width}));
  CHECK(std::ranges::none_of(scope.guards(), [](const ir::Guard& guard) {
    return guard.relation == ir::Guard::Relation::equal;
  }));
  REQUIRE_MESSAGE(forms.program.steps.size() == 1, forms.loops);
  CHECK(to_string(std::get<ir::If>(forms.program.steps[0]).condition) == "s1 == 3");

  const std::array<std::int64_t, 2> fixed{10, 3};
  const std::array<std::int64_t, 2> other{10, 4};
  REQUIRE(!forms.program.slots.empty());
  for (const ir::Slot& slot : forms.program.slots) {
    CHECK(slot.is_needed(fixed) != slot.is_needed(other));
    CHECK((slot.is_needed(other) || !ir::depends_on(slot.bytes, width)));
  }
}

TEST_CASE("short sizes: long rows and small tensors are compiled once") {
  for (const auto& [rows, width] : {std::pair{4096, 768}, {100, 3}}) {
    ir::SymbolScope scope;
    const ir::Shape sizes{scope.make_symbol(rows), scope.make_symbol(width)};
    CHECK(forms_of(softmax, floats_of(sizes)).program.kernels.size() == 1);
  }
}

}  // namespace
}  // namespace frit::passes
