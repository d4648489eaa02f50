#include <frit/frit.h>

#include <filesystem>
#include <thread>

#include "runtime/io/safetensors.h"
#include "support/files.h"
#include "support/tensors.h"

namespace frit::testing {
namespace {

using Kind = Error::Kind;
using Names = std::vector<std::string>;

struct Saving {
  /// Saves what the function compiles for the arguments, and loads that.
  Model through_file(const auto& function, const Names& names, const auto&... arguments) const {
    function.prepare(arguments...);
    function.save(path, names);
    return load(path);
  }

  [[nodiscard]] runtime::NamedArrays stored() const { return runtime::read_safetensors(path); }

  ScratchFolder folder;
  std::string path = folder / "model.frit";
};

TEST_CASE_FIXTURE(Saving, "model: inputs go by position or by name, at any size") {
  const Tensor weight = counting({8, 3});
  const auto layer = [&](const Tensor& x, const Tensor& shift) {
    return NamedTensors{{"y", linear(x, weight) + shift}, {"peak", amax(x)}};
  };
  const Model model = through_file(compile(layer, {.dynamic_axes = {{0, {0}}}}), {"x", "shift"},
                                   ones({2, 3}), ones({8}));
  CHECK(model.input_names() == Names{"x", "shift"});
  CHECK(model.output_names() == Names{"peak", "y"});

  const Tensor shift = counting({8});
  for (const int rows : {5, 1, 9}) {
    const Tensor x = counting({rows, 3});
    const Tensor expected = layer(x, shift).at("y");
    check_same(model({x, shift})[1], expected);
    check_same(model({{"shift", shift}, {"x", x}})[1], expected);
    check_same(model({shift, {"x", x}})[1], expected);
    check_same(model(NamedTensors{{"shift", shift}, {"x", x}})[1], expected);
  }
  CHECK_EQ(model.stats().compiles, 1);
  CHECK(model.dump("graph").find("shift") != std::string::npos);
  CHECK(model.dump("decomposed").find("packed_matmul") != std::string::npos);
  check_report(compare(model, {t(counting({3, 4})), shift}));

  const Tensor x = ones({2, 3});
  check_error(Kind::argument, "'shift' is missing", [&] { return model({x}); });
  check_error(Kind::argument, "takes 2 inputs, got 3", [&] { return model({x, shift, x}); });
  check_error(Kind::argument, "no input 'z'; it has x, shift", [&] { return model({{"z", x}}); });
  check_error(Kind::argument, "given twice", [&] { return model({{"x", x}, {"x", x}}); });
  check_error(Kind::argument, "got a number", [&] { return model({x, 1.0}); });
  check_error(Kind::argument, "undefined", [&] { return model({x, Tensor()}); });
  check_error(Kind::shape, "'x' must be f32[s0, 3]", [&] { return model({ones({2, 4}), shift}); });
  check_error(Kind::dtype, "'x' must be", [&] { return model({x.to(DType::f64), shift}); });
  check_error(Kind::argument, "holds no model", [&] { return Model()({x}); });
}

TEST_CASE_FIXTURE(Saving,
                  "model: numbers stay inputs, and what the trace read of them is guarded") {
  const auto function = [](const Scalar& rate, const Tensor& x, const Size& count, bool doubles,
                           const Scalar& limit) {
    const Tensor part = narrow(x, 0, 0, count) * rate;
    return std::pair(doubles && limit > 0 ? part * 2 : part, x.size(0) - count);
  };
  const Model model = through_file(compile(function, {.dynamic = true}), {"rate", "x", "count"},
                                   0.5, ones({4}), 2, true, 1.5);
  CHECK(model.input_names() == Names{"rate", "x", "count", "arg3", "arg4"});
  const Tensor x = counting({7});
  for (const int count : {3, 5, 6}) {
    const std::vector<Tensor> results = model({0.25 * count, x, count, true, 1.5});
    check_same(results[0], function(0.25 * count, x, count, true, 1.5).first);
    CHECK_EQ(results[1].item<int>(), 7 - count);
  }
  check_values(model({3, x, 2})[0], {2}, {0, 6});
  CHECK_EQ(model.stats().compiles, 1);

  check_error(Kind::shape, "s1, the input 'count', is 8", [&] { return model({1.0, x, 8}); });
  check_error(Kind::argument, "an integer, got 2.0", [&] { return model({1.0, x, 2.0}); });
  check_error(Kind::argument, "'arg3' = true, got false", [&] { return model({1, x, 2, false}); });
  check_error(Kind::argument, "'arg4' = 1.5, got -1.5",
              [&] { return model({1, x, 2, true, -1.5}); });
}

TEST_CASE_FIXTURE(Saving, "model: an integer that the trace tied to a size must follow it") {
  const auto function = compile([](const Tensor& x, const Size& size) { return x + ones({size}); },
                                {.dynamic = true});
  function.prepare(ones({3}), 3);
  const Model model = load(folder.write("graph.json", function.dump("json")));
  check_values(model({ones({2}), 2})[0], {2}, {2, 2});
  check_error(Kind::argument, "must be s0, got 1", [&] { return model({ones({2}), 1}); });
}

TEST_CASE_FIXTURE(Saving, "model: the trace's guards raise, and the passes' compile again") {
  // The decomposition of searchsorted guards the length of a row, to know how many steps it takes.
  const auto function = [](const Tensor& x) { return x.size(0) > 2 ? searchsorted(x, x) : x; };
  const Model model = through_file(compile(function, {.dynamic = true}), {"x"}, ones({50000, 3}));
  model({ones({50000, 3})});
  check_same(model({counting({4, 5})})[0], function(counting({4, 5})));
  CHECK_EQ(model.stats().compiles, 2);
  check_error(Kind::shape, "needs 3 <= s0; s0, size 0 of 'x', is 2",
              [&] { return model({ones({2, 5})}); });
}

TEST_CASE_FIXTURE(Saving, "model: layouts are guarded if the function read them") {
  const auto function = [](const Tensor& x) { return x.is_contiguous() ? x + 1 : x - 1; };
  const Model model = through_file(compile(function, {.dynamic = true}), {"x"}, ones({2, 3}));
  check_same(model({counting({3, 2})})[0], counting({3, 2}) + 1);
  check_error(Kind::shape, "'x' to have the strides", [&] { return model({t(ones({2, 3}))}); });
}

TEST_CASE_FIXTURE(Saving, "model: random ops draw again, and written inputs are written") {
  const auto function = [](const Tensor& x, const Tensor& y) {
    add_(x, rand_like(x));
    return y + randn_like(y);
  };
  const Model model = through_file(compile(function), {}, ones({4}), ones({4}));
  for (const bool overlaps : {false, true}) {
    const Tensor ours = counting({8});
    const Tensor theirs = counting({8});
    const int start = overlaps ? 2 : 4;
    manual_seed(start);
    const Tensor result = model({narrow(ours, 0, 0, 4), narrow(ours, 0, start, 4)})[0];
    manual_seed(start);
    check_same(result, function(narrow(theirs, 0, 0, 4), narrow(theirs, 0, start, 4)));
    check_same(ours, theirs);
  }
}

TEST_CASE_FIXTURE(Saving, "model: weights keep their layouts, and the memory that they share") {
  const Tensor table = counting({4, 6});
  const std::vector<Tensor> weights = {table,
                                       t(table),
                                       select(table, 1, 5),
                                       t(counting({2, 3})),
                                       narrow(counting({3, 4}), 1, 1, 2),
                                       expand(counting({1, 3}), {1000, 3}),
                                       complex(counting({2}, DType::f64), ones({2}, DType::f64)),
                                       counting({0, 3}),
                                       counting({}, DType::bf16, 3),
                                       counting({2}, DType::boolean)};
  const auto function = [&](const Tensor& step) {
    add_(weights[2], step);
    return std::vector(weights);
  };
  const Model model = through_file(compile(function), {}, ones({}));
  CHECK_EQ(stored().size(), weights.size() - 2);
  CHECK_EQ(stored().at("captured5").numel(), 3);
  for (int call = 0; call < 2; ++call) {
    const std::vector<Tensor> results = model({ones({})});
    function(ones({}));
    for (std::size_t index = 0; index < weights.size(); ++index) {
      CHECK_EQ(printed(results[index]), printed(weights[index]));
      CHECK(results[index].strides() == weights[index].strides());
    }
  }
}

TEST_CASE_FIXTURE(Saving, "model: many threads call it from the first call on") {
  const Tensor weight = counting({8, 3});
  const auto layer = [&](const Tensor& x) { return linear(x, weight); };
  const Model model = through_file(compile(layer, {.dynamic_axes = {{0, {0}}}}), {}, ones({2, 3}));
  std::vector<Tensor> results(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(results.size());
    for (std::size_t index = 0; index < results.size(); ++index) {
      threads.emplace_back([&, index] { results[index] = model({counting({index + 2, 3})})[0]; });
    }
  }
  for (std::size_t index = 0; index < results.size(); ++index) {
    check_same(results[index], layer(counting({index + 2, 3})));
  }
  CHECK_EQ(model.stats().compiles, 1);
}

TEST_CASE_FIXTURE(Saving, "model: a save that fails leaves the old file") {
  const auto function = compile([](const Tensor& x, const Tensor& y) { return x + y; });
  const auto save = [&](const Names& names) { function.save(path, names); };
  check_error(Kind::argument, "nothing has been compiled", [&] { save({}); });
  through_file(function, {}, ones({2}), ones({2}));
  const std::string before = contents_of(path);
  check_error(Kind::argument, "unlike 'x'", [&] { save({"x", "x"}); });
  function.into(ones({2}), ones({2}), ones({2}));
  check_error(Kind::argument, "`into`", [&] { save({}); });
  CHECK(contents_of(path) == before);
}

TEST_CASE_FIXTURE(Saving, "model: weights that do not fit the graph are refused") {
  const Tensor weight = t(counting({2, 3}));
  const Tensor bias = counting({2});
  const auto function = compile([&](const Tensor& x) { return x * weight + bias; });
  through_file(function, {}, ones({2}));
  runtime::Metadata metadata;
  const runtime::NamedArrays good = runtime::read_safetensors(path, &metadata);
  const auto check_refused = [&](const runtime::NamedArrays& weights, std::string_view text) {
    runtime::write_safetensors(path, weights, metadata);
    check_error(Kind::format, text, [&] { return load(path); });
  };
  const runtime::Array six = good.at("captured0");
  const runtime::Array two = good.at("captured1");
  const std::string whole = contents_of(path);
  check_refused({{"captured0", six}}, "the weight \"captured1\", which the file lacks");
  check_refused({{"captured0", six}, {"captured1", six}}, "to be f32[2], but the file's is f32[6]");
  check_refused({{"captured0", two}, {"captured1", two}}, "leave the 2 elements");
  metadata.clear();
  check_refused(good, "no graph");
  check_error(Kind::format, "cut.frit: the tensors take 32 bytes",
              [&] { return load(folder.write("cut.frit", whole.substr(0, whole.size() - 1))); });
  check_error(Kind::io, "absent.frit: cannot read", [&] { return load(folder / "absent.frit"); });

  const Model bare = load(folder.write("graph.json", function.dump("json")));
  check_same(bare({ones({2}), weight, bias})[0], weight + bias);
  check_error(Kind::argument, "it is a weight", [&] { return bare({ones({2})}); });
}

// This file must never be written again: it stands for those that users have.
TEST_CASE("model: a file of format 1 loads") {
  const Model model = load(fixture("models/format1.frit"));
  CHECK(model.input_names() == Names{"x", "scale", "rows", "limit"});
  CHECK(model.output_names() == Names{"y", "back", "more.0", "more.1", "more.3"});
  model({counting({4, 3}), 1.0, 1});
  manual_seed(1);
  const std::vector<Tensor> results = model({counting({2, 3}), 0.5, 1, 2.5});
  check_values(results[0], {1, 2}, {5, 6.5});
  check_values(results[1], {2, 3}, {6.5, 29.5, 52.5, 20, 88, 156});
  check_values(results[2], {}, {2});
  check_values(results[3], {1}, {2});
  manual_seed(1);
  check_same(results[4], rand({2}));
  check_error(Kind::shape, "s0 <= 8", [&] { return model({counting({9, 3}), 0.5, 1}); });
  check_error(Kind::argument, "'mode' = 'fast'",
              [&] { return model({ones({2, 3}), 0.5, 1, {"mode", 1}}); });
}

}  // namespace
}  // namespace frit::testing
