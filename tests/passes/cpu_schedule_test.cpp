// The CPU's schedules, for targets that need not be this machine.

#include <doctest/doctest.h>

#include "ir/sizes/guards.h"
#include "loop_forms.h"

namespace frit::passes {
namespace {

const auto softmax = [](const Value& x) { return call("softmax", x, -1); };
const auto negate = [](const Value& x) { return -x; };

TEST_CASE("cpu: a pointwise kernel is one axis, in tiles of the target's vectors") {
  const std::string loops = forms_of(negate, floats_of({50, 100})).loops;
  CHECK_MESSAGE(occurrences(loops, "parallel i0 < 3:") == 1, loops);
  CHECK(occurrences(loops, "in 4 x 8 lanes") == 1);
  CHECK(occurrences(forms_for({.vector_bytes = 64}, negate, floats_of({50, 100})).loops,
                    "in 4 x 16 lanes") == 1);
}

TEST_CASE("cpu: vectors run along long rows, and across short ones") {
  const std::string along = forms_of(softmax, floats_of({64, 1000})).loops;
  CHECK_MESSAGE(occurrences(along, " < 1000 in ") == 3, along);
  const std::string across = forms_of(softmax, floats_of({6400, 7})).loops;
  CHECK_MESSAGE(occurrences(across, " < 7:") == 3, across);
}

TEST_CASE("cpu: a symbolic row that is likely to be short gets an If between two kernels") {
  ir::SymbolScope scope;
  const ir::Shape sizes{scope.make_symbol(2003), scope.make_symbol(21)};
  const Forms forms = forms_of(softmax, floats_of(sizes));
  REQUIRE_MESSAGE(forms.program.steps.size() == 1, forms.loops);
  CHECK(to_string(std::get<ir::If>(forms.program.steps[0]).condition) == "s1 <= 64");
  CHECK(forms.program.kernels.size() == 2);
}

TEST_CASE("cpu: a long reduction is split, and a short one is not") {
  const auto add_up = [](const Value& x) { return sum(x, {0}); };
  CHECK(forms_of(add_up, floats_of({1 << 20})).program.steps.size() == 2);
  CHECK(forms_of(add_up, floats_of({1 << 12})).program.steps.size() == 1);
}

TEST_CASE("cpu: thresholds are in bytes, and follow the target's caches") {
  const auto column_sums = [](const Value& x) { return sum(x, {0}); };
  const auto steps = [&](std::int64_t l2_bytes, DType dtype) {
    const auto type = ir::TensorType::contiguous(dtype, {1024, 200});
    return forms_for({.l2_bytes = l2_bytes}, column_sums, type).program.steps.size();
  };
  CHECK(steps(1 << 20, DType::f32) == 1);
  CHECK(steps(1 << 19, DType::f32) == 2);
  CHECK(steps(1 << 20, DType::f64) == 2);

  const auto streams = [](std::int64_t cache_bytes) {
    const Forms forms =
        forms_for({.last_level_cache_bytes = cache_bytes}, negate, floats_of({1 << 20}));
    return occurrences(forms.loops, "streamed") > 0;
  };
  CHECK(streams(4 << 20));
  CHECK_FALSE(streams(32 << 20));
}

}  // namespace
}  // namespace frit::passes
