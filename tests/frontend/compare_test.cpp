#include "frontend/compare/compare.h"

#include <frit/frit.h>

#include <limits>

#include "codegen/cpu/compiler.h"
#include "support/tensors.h"

namespace frit::testing {
namespace {

using Function = std::function<std::vector<Tensor>(const Tensor&)>;

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// Compares the code compiled for one function with another function.
Report compare_stale(const Function& compiled, const Function& eager, const Tensor& x,
                     const Tolerance& tolerance = {}) {
  const Function* current = &compiled;
  const auto function =
      compile([&](const Tensor& input) { return (*current)(input); }, {.trace_once = true});
  function.prepare(x);
  current = &eager;
  return compare(tolerance, function, x);
}

Report compare_tensors(const Tensor& eager, const Tensor& compiled,
                       const Tolerance& tolerance = {}) {
  return compare_stale([&](const Tensor&) { return std::vector{clone(compiled)}; },
                       [&](const Tensor&) { return std::vector{clone(eager)}; }, ones({}),
                       tolerance);
}

void check_problem(const Report& report, std::string_view text) {
  CHECK_FALSE(report.ok());
  CHECK_MESSAGE(printed(report).find(text) != std::string::npos, printed(report));
}

TEST_CASE("compare catches a planted miscompile") {
  const detail::Body body = [](const detail::Leaves& given) {
    return detail::leaves_of(given.tensors.at(0) * 2);
  };
  detail::Leaves arguments = detail::leaves_of(ones({4, 8}));
  const auto variant = std::make_shared<frontend::Variant>(
      frontend::compile_variant(frontend::without_state(body), arguments, {.options = Options{}}));
  const auto run = [&] {
    const auto prepare = [&] { return frontend::VariantCache::Match{variant}; };
    return frontend::compare_variant(prepare, body, arguments, {}, 1);
  };
  CHECK(run().ok());

  // The kernel is replaced by one that leaves a single element slightly off.
  const ir::Program program = variant->executable->program();
  runtime::MachineCode code = codegen::cpu::compile(program);
  static runtime::KernelFunction sound = nullptr;
  static std::size_t output = 0;
  sound = code.kernels.at(0);
  const auto& buffers = std::get<ir::Launch>(program.steps.at(0)).buffers;
  output = program.buffers[buffers.at(0)].kind == ir::Buffer::Kind::destination ? 0 : 1;
  code.kernels[0] = [](std::byte* const* data, auto... rest) {
    sound(data, rest...);
    reinterpret_cast<float*>(data[output])[13] = 2 + 0x1p-10F;
  };
  variant->executable.emplace(program, std::move(code));

  const Report report = run();
  check_problem(report, "[1, 5]: 2 vs 2.00097656");
  const Report::Row& row = report.rows.at(0);
  CHECK(row.mismatches == 1);
  CHECK(row.absolute_error == 0x1p-10);
  CHECK(row.relative_error == 0x1p-11);
  CHECK(row.ulp_error == 4096);
}

TEST_CASE("compare checks count, type, aliasing, writes and errors of the cached variant") {
  const Function same = [](const Tensor& x) { return std::vector{x}; };
  const Function copy = [](const Tensor& x) { return std::vector{clone(x)}; };
  const Tensor x = ones({2, 2});
  const auto against_copy = [&](const auto& eager) {
    return compare_stale(copy, [&](const Tensor& y) { return std::vector<Tensor>{eager(y)}; }, x);
  };
  check_problem(against_copy([](const Tensor& y) { return std::vector{y + 0, y + 0}; }),
                "returned 2 tensors");
  check_problem(against_copy([](const Tensor& y) { return flatten(y + 0); }), "f32[4] in eager");
  check_problem(against_copy([](const Tensor& y) { return to(y, DType::f64); }), "f64[2, 2]");
  check_problem(against_copy([](const Tensor& y) { return y; }), "a view of arg0");
  check_problem(against_copy([](const Tensor& y) { return (y += 1) - 1; }), "written arg0");
  check_problem(against_copy([](const Tensor& y) { return y + ones({3}); }), "did not raise");
  check_problem(
      compare_stale(same, [](const Tensor& y) { return std::vector{t(y)}; }, x), "strides [1, 2]");
  check_values(x, {2, 2}, {1, 1, 1, 1});

  const Report both = compare(compile([](const Tensor& y) { return y + ones({3}); }), x);
  CHECK(both.ok());
  CHECK(both.shared_error.find("broadcast") != std::string::npos);
  check_problem(compare(compile([](const Tensor& y) { return y * y.item(); }), ones({})),
                "cannot read");
}

TEST_CASE("compare's bounds") {
  const Tensor special = make({3}, {not_a_number, infinity, 1});
  CHECK(compare_tensors(special, clone(special)).ok());
  CHECK_FALSE(compare_tensors(special, make({3}, {0, infinity, 1})).ok());
  CHECK_FALSE(compare_tensors(special, make({3}, {not_a_number, -infinity, 1})).ok());
  CHECK_FALSE(compare_tensors(special, make({3}, {not_a_number, 3e38, 1}), {1e300, 1e300}).ok());

  CHECK(compare_tensors(make({1}, {1}), make({1}, {1.000001})).ok());
  CHECK_FALSE(compare_tensors(make({1}, {1}), make({1}, {1.000001}), {0, 0}).ok());
  CHECK_FALSE(compare_tensors(tensor({1.0}), tensor({1.000001})).ok());
  CHECK(compare_tensors(make({1}, {1}), make({1}, {1.01}), {.relative = 0.02}).ok());
  // A mask's huge values do not excuse an error beside them.
  CHECK_FALSE(compare_tensors(make({2}, {-1e9, 1}), make({2}, {-1e9, 1.001})).ok());
  CHECK_FALSE(compare_tensors(tensor({INT64_MAX}), tensor({INT64_MAX - 1}), {9, 9}).ok());
  check_error(Error::Kind::argument, "tolerance",
              [&] { return compare_tensors(special, special, {.absolute = -1}); });
}

TEST_CASE("compare leaves arguments, captured tensors and the generator as they were") {
  const Tensor state = counting({4});
  const auto add_noise = compile([&](const Tensor& x) { return x += rand({2}); });
  const auto function = compile([&](const Tensor& x, const Tensor& y) {
    add_noise(x);
    state *= 2;
    return x + y;
  });
  manual_seed(5);
  const Tensor next = rand({2});
  manual_seed(5);

  const Tensor x = counting({2});
  const Report report = compare(function, x, ones({2}));
  check_report(report);
  REQUIRE(report.rows.size() == 3);
  CHECK(report.rows[1].name == "written arg0");
  CHECK(report.rows[2].name == "written captured0");
  check_report(compare(function, slice(state, 0, 0, 2), slice(state, 0, 1, 3)));

  check_problem(compare(compile([] { manual_seed(9); })), "seed outside");

  check_values(x, {2}, {0, 1});
  check_values(state, {4}, {0, 1, 2, 3});
  check_same(rand({2}), next);
}

TEST_CASE("compare undoes writes to a tensor that the cached variant never saw") {
  const Tensor unseen = zeros({});
  const Function clean = [](const Tensor& x) { return std::vector{x + 0}; };
  const Function writes = [&](const Tensor& x) { return std::vector{x + (unseen += 1)}; };
  CHECK_FALSE(compare_stale(clean, writes, ones({})).ok());
  CHECK(unseen.item() == 0);
}

}  // namespace
}  // namespace frit::testing
