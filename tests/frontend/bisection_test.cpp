#include <frit/frit.h>

#include "frontend/compare/compare.h"
#include "support/planted_faults.h"
#include "support/tensors.h"

namespace frit::testing {
namespace {

using Kind = Report::Cause::Kind;

Tensor ramp(const Sizes& sizes, DType dtype = DType::f32) {
  const auto count = static_cast<double>(Tensor::meta(sizes).numel());
  return counting(sizes, dtype, -2.9, 5.9 / count);
}

void check_cause(const Report& report, Kind kind, std::string_view op, std::string_view text) {
  INFO(printed(report));
  CHECK_FALSE(report.ok());
  REQUIRE(report.cause.has_value());
  CHECK(report.cause->kind == kind);
  CHECK(report.cause->op == op);
  CHECK(printed(report).find(text) != std::string::npos);
}

/// Counts the compiles of this thread, on top of the planted faults.
class CountedCompiles : public PlantedFaults {
 public:
  [[nodiscard]] passes::Compilation run_passes(const ir::Graph& traced, const ir::Target& target,
                                               const passes::PassObserver& observe,
                                               const std::vector<bool>& may_freeze) const override {
    ++count;
    return PlantedFaults::run_passes(traced, target, observe, may_freeze);
  }

  mutable int count = 0;
};

TEST_CASE_FIXTURE(PlantedFaults, "cause: a wrong decomposition, with its source and the f64 run") {
  const auto function = compile([](const Tensor& x) {
    const Tensor y = x * 1.5;
    const frontend::SourceHook hook([] { return "model.py:7: y = gelu(y)\n\x1b[2J"; });
    return softmax(gelu(y) * 3, -1) + x;
  });
  const Report report = compare(function, ramp({4, 8}));
  check_cause(report, Kind::op, "gelu", "source  model.py:7: y = gelu(y)  [2J\n");
  CHECK(function.dump("graph").find(report.cause->node) != std::string::npos);
  CHECK(report.cause->from_f64->eager < 1e-6);
  CHECK(report.cause->from_f64->compiled > 1e-4);
  CHECK(printed(report).find("eager is nearer") != std::string::npos);
  CHECK(function.stats().compiles == 1);
}

TEST_CASE_FIXTURE(PlantedFaults, "cause: a fault that shows only when two ops are fused") {
  const auto pair = [](const Tensor& x) { return exp(tanh(sin(x + 1))) * 2; };
  check_cause(compare(compile(pair), ramp({16})), Kind::fusion, "tanh", "together with %3 = sin(");
  const auto apart = [](const Tensor& x) { return tanh(abs(sin(x) * 2 + 1)) - x; };
  check_cause(compare(compile(apart), ramp({16})), Kind::fusion, "tanh",
              "the 4 ops before it, from %1 = sin(arg0)");
  const auto whole = [](const Tensor& x) { return tanh(sin(x)); };
  check_cause(compare(compile(whole), ramp({16})), Kind::fusion, "tanh",
              "only in the whole program");
}

TEST_CASE_FIXTURE(CountedCompiles, "cause: a long graph takes few compiles, and a match only one") {
  const auto chain = [](const Tensor& x, bool has_fault) {
    Tensor y = x;
    for (int step = 0; step < 500; ++step) {
      y = step == 321 && has_fault ? gelu(y) : t(y);
    }
    return y + 1;
  };
  const Report match = compare(compile(chain), ramp({4, 4}), false);
  CHECK((match.ok() && !match.cause && count == 1));
  check_error(Error::Kind::argument, "compiled matches", [&] { match.save("case.json"); });
  check_cause(compare(compile(chain), ramp({4, 4}), true), Kind::op, "gelu", "%322");
  CHECK(count < 20);
}

TEST_CASE_FIXTURE(PlantedFaults, "cause: a difference that reaches no result is not blamed") {
  const auto function = compile([](const Tensor& x) { return cumsum((gelu(x) < 9) * x, 0); });
  check_cause(compare(function, ramp({16})), Kind::op, "cumsum", "alone");
}

TEST_CASE_FIXTURE(PlantedFaults, "cause: through views, writes, captures and random ops") {
  const Tensor state = ramp({4, 6});
  const auto step = [&](const Tensor& x, const Scalar& rate) {
    const Tensor row = select(state, 0, 1);
    const Tensor columns = t(x);
    row += rand({6}) * rate;
    const Tensor copy = x * 2;
    const Tensor head = narrow(copy, 0, 0, 1);
    head += row;
    copy_(columns, t(tanh(sin(copy))));
    head *= 3;
    return copy + row;
  };
  for (const bool dynamic : {false, true}) {
    const Tensor x = ramp({3, 6});
    const Report report = compare(compile(step, {.dynamic = dynamic}), x, 0.5);
    check_cause(report, Kind::fusion, "tanh", "= sin(");
    CHECK(report.cause->from_f64->eager < 1e-6);
    check_same(x, ramp({3, 6}));
    check_same(state, ramp({4, 6}));
  }
}

TEST_CASE_FIXTURE(PlantedFaults, "cause: parts are compiled as the variant was") {
  // This fault follows the size that the code was compiled for, and not that of the call.
  const auto scan =
      compile([](const Tensor& x) { return cumsum(x * 2, 0) + 1; }, {.dynamic = true});
  scan.prepare(ramp({16}));
  check_cause(compare(scan, ramp({5})), Kind::op, "cumsum", "f32[s0]");

  const auto turned = compile([](const Tensor& x) { return cosh(t(x + 1)) * 2; });
  check_cause(compare(turned, ramp({3, 5})), Kind::op, "cosh", "alone");

  const Tensor weight = ramp({32, 32});
  const auto layer = [&](const Tensor& x) { return atan(matmul(x * 2, weight)) + 1; };
  check_cause(compare(compile(layer, {.freeze = true}), ramp({8, 32})), Kind::fusion, "atan",
              "= matmul(");
}

TEST_CASE_FIXTURE(PlantedFaults, "cause: an error that only one side raises") {
  const auto pick = compile(
      [](const Tensor& x, const Tensor& index) { return index_select(x * 2, 0, index + 1) - 1; });
  check_cause(compare(pick, ramp({4}), tensor({std::int64_t{3}})), Kind::op, "index_select",
              "compiled did not raise");
}

TEST_CASE_FIXTURE(PlantedFaults, "cause: rounding is blamed on its source, and hides no fault") {
  // Some results of exp differ in the last bit, which the remainder makes all of the value.
  const auto touchy = [](const Tensor& x) { return remainder(exp(x) * 65536, 1); };
  const Tensor x = ramp({256});
  const Report report = compare(compile(touchy), x);
  check_cause(report, Kind::rounding, "exp", "amplified past the tolerance by %5 = remainder(");
  CHECK(report.cause->from_f64.has_value());

  const auto both = [&](const Tensor& y) { return gelu(touchy(y) * 4); };
  check_cause(compare(compile(both), x), Kind::op, "gelu", "alone");

  const auto plain = compile([](const Tensor& y) { return exp(y * 2) + 1; });
  check_cause(compare({0, 0}, plain, x), Kind::rounding, "exp", "more than the tolerance allows");
}

TEST_CASE("cause: the f64 run has the same random numbers, defaults and copies") {
  const auto function = compile([](const Tensor& x) {
    const Tensor wide = to(x, DType::f32);
    wide += randn_like(wide) + arange(64) * 0.5 + ones({64});
    return exp(rms_norm(wide * 1e-5, {64})) + x;
  });
  const Report report = compare({0, 0}, function, ramp({64}, DType::bf16));
  REQUIRE_MESSAGE(report.cause.has_value(), printed(report));
  CHECK(report.cause->from_f64->eager < 1e-5);
  CHECK(report.cause->from_f64->compiled < 1e-5);
}

TEST_CASE("cause: a stale trace") {
  double gain = 2;
  const auto scaled = compile([&](const Tensor& x) { return x * gain; }, {.trace_once = true});
  scaled.prepare(ones({4}));
  gain = 3;
  const Report stale = compare(scaled, ones({4}));
  check_cause(stale, Kind::trace, "", "captured value");
  check_error(Error::Kind::argument, "no graph", [&] { stale.save("case.json"); });
}

TEST_CASE("cause: a frozen weight is stale only after a write that spot checks miss") {
  constexpr int count = 10000;
  const Tensor x = ones({count});
  const Tensor weight = zeros({count});
  const std::span elements(static_cast<float*>(weight.data()), count);
  elements[4321] = 1;
  const auto frozen = compile([&](const Tensor& y) { return y * exp(weight); }, {.freeze = true});
  frozen(x);
  elements[4321] *= 2;  // Of a sparse weight, what is not zero is checked.
  CHECK(compare(frozen, x).ok());
  std::ranges::fill(elements, 0.5F);
  CHECK(compare(frozen, x).ok());
  elements[77] = 2;
  check_cause(compare(frozen, x), Kind::stale_weight, "", "f32[10000], is stale");
  CHECK(frozen.stats().compiles == 1);
}

TEST_CASE("cause: an amplifier that does not reach the result is not named") {
  const auto function = compile([](const Tensor& x) {
    const Tensor y = exp(x);
    const Tensor unseen = clamp(sin(y * 1e6), 2, 3);
    return cos(y * 1e6) + unseen;
  });
  check_cause(compare(function, ramp({1000})), Kind::rounding, "exp", "= cos(");
}

TEST_CASE("compare and profile: past max_variants, the call is eager's") {
  const auto body = [](const Tensor& x) { return add_(x, 1) * 2; };
  const Tensor x = ones({2, 2});
  for (const bool trace_once : {false, true}) {
    const auto limited = compile(body, {.max_variants = 1, .trace_once = trace_once});
    limited(ones({2}));
    const Report report = compare(limited, x);
    CHECK_MESSAGE(report.ok(), printed(report));
    CHECK(printed(profile(limited, x)).find("max_variants") != std::string::npos);
    CHECK(x.to_vector() == std::vector<double>(4, 1));
  }

  const auto strict = compile(body, {.max_variants = 1, .raise_at_max_variants = true});
  strict(ones({2}));
  CHECK_FALSE(compare(strict, x).ok());
}

TEST_CASE_FIXTURE(PlantedFaults, "cause: the search stops when its time is up") {
  const detail::Body body = [](const detail::Leaves& given) {
    return detail::leaves_of(gelu(given.tensors.at(0)));
  };
  const detail::Leaves arguments = detail::leaves_of(ramp({16}));
  frontend::VariantCache cache({});
  const auto prepare = [&] { return cache.prepare(body, arguments); };
  check_cause(frontend::compare_variant(prepare, body, arguments, {}, 1, 1e-12),
              Kind::whole_program, "", "The search stopped");
}

}  // namespace
}  // namespace frit::testing
