#include <fmt/core.h>
#include <frit/frit.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstdlib>

#include "ir/format/graph_json.h"
#include "support/files.h"
#include "support/planted_faults.h"
#include "support/tensors.h"

namespace frit::testing {
namespace {

Tensor ramp(const Sizes& sizes, DType dtype = DType::f32) {
  return counting(sizes, dtype, -2.9, 5.9 / static_cast<double>(Tensor::meta(sizes).numel()));
}

/// A folder in which the command runs, with the planted faults or without.
class Faulty {
 public:
  /// Leaves case.json and case.safetensors.
  void save_mismatch(const auto& function, const auto&... arguments) const {
    const PlantedFaults faults;
    compare(function, arguments...).save(folder_ / "case.json");
  }

  void check_prints(std::string_view arguments, int wanted, std::string_view part,
                    const char* command = FRIT_WITH_FAULTS) const {
    const std::string line =
        fmt::format("cd '{}' && '{}' {} >output 2>&1", folder_.path().string(), command, arguments);
    const int status = std::system(line.c_str());  // NOLINT(bugprone-command-processor)
    const std::string output = contents_of(folder_ / "output");
    INFO("frit ", arguments, "\n", output);
    CHECK((WIFEXITED(status) && WEXITSTATUS(status) == wanted));
    CHECK(output.find(part) != std::string::npos);
  }

  /// The ops and the inputs' types of what is left, once it is seen to fail.
  [[nodiscard]] std::string minimized() const {
    constexpr std::string_view again = "compare small.json -i small.safetensors";
    check_prints("minimize case.json -i case.safetensors -o small.json", 0, again);
    check_prints(again, 1, "DIFFERS");
    const ir::Graph graph = ir::from_json(contents_of(folder_ / "small.json")).graph;
    std::string text;
    for (const ir::Node& node : graph.nodes()) {
      if (node.kind != ir::Node::Kind::output) {
        text += text.empty() ? "" : " ";
        text += node.call.op != nullptr ? node.call.op->name : to_string(node.types.front());
      }
    }
    return text;
  }

 protected:
  ScratchFolder folder_;
};

TEST_CASE_FIXTURE(Faulty, "minimize: a wrong decomposition, deep in a model of varying sizes") {
  const Tensor weight = ramp({24, 24}) / 8;
  const auto model = [&](const Tensor& x, const Tensor& state) {
    Tensor y = x + rand_like(x);
    for (int layer = 0; layer < 4; ++layer) {
      y = layer_norm(matmul(y, weight), {24});
      y = x + (layer == 2 ? gelu(y) : relu(y));
    }
    state += sum(y, 0);
    return std::tuple(y, amax(x, 1));
  };
  save_mismatch(compile(model, {.dynamic_axes = {{0, {0}}}}), ramp({10, 24}), zeros({24}));
  check_prints("compare case.json -i case.safetensors", 1, "= gelu(");
  CHECK(minimized() == "f32[1, 1] gelu");
  check_prints("compare small.json -i small.safetensors", 0, "matches", FRIT_COMMAND);

  check_prints("minimize case.json -i case.safetensors -o 'no time.json' --seconds 0", 0,
               "time ran out\nfrit compare 'no time.json' -i 'no time.safetensors'");
}

TEST_CASE_FIXTURE(Faulty, "minimize: two ops that are wrong only when fused") {
  const auto function = [](const Tensor& x, const Tensor& y) {
    const Tensor wave = sin(x * 2);
    y *= 2;
    return sum(tanh(wave) + exp(y), 0);
  };
  save_mismatch(compile(function), ramp({6, 9}), ramp({6, 9}));
  CHECK(minimized() == "f32[1, 1] sin tanh");
}

TEST_CASE_FIXTURE(Faulty, "minimize: the size, layout or freezing that a fault needs is kept") {
  save_mismatch(compile([](const Tensor& x) { return cumsum(x + 1, 0) * 2; }), ramp({100}));
  CHECK(minimized() == "f32[13] cumsum");

  save_mismatch(compile([](const Tensor& x) { return cosh(x) + 1; }), t(ramp({5, 7}, DType::c128)));
  CHECK(minimized() == "c128[2, 2] cosh");

  const Tensor weight = ramp({32, 32});
  const auto layer = [&](const Tensor& x) { return atan(matmul(x * 2, weight)) + 1; };
  save_mismatch(compile(layer, {.freeze = true}), ramp({8, 32}));
  CHECK(minimized().ends_with("] matmul atan"));
  CHECK(contents_of(folder_ / "small.json").find("\"weight\"") != std::string::npos);
}

TEST_CASE_FIXTURE(Faulty, "minimize: an error that only one side raises") {
  const auto pick = [](const Tensor& x, const Tensor& index) {
    return index_select(x * 2, 0, index + 1) - 1;
  };
  save_mismatch(compile(pick), ramp({4, 3}), tensor({std::int64_t{0}, std::int64_t{3}}));
  CHECK(minimized() == "f32[1, 1] i64[1] index_select");

  folder_.write("roll.json", R"({"format": 1, "outputs": ["z"],
      "inputs": [{"id": "x", "dtype": "f32", "sizes": [8]}],
      "nodes": [{"id": "y", "op": "roll", "args": {"input": "x", "shifts": 1}},
                {"id": "z", "op": "exp", "args": {"input": "y"}}]})");
  check_prints("minimize roll.json -o small.json", 0, "after   nodes 1, outputs 1, inputs 1");
}

TEST_CASE_FIXTURE(Faulty, "minimize: what it refuses, it writes nothing for") {
  save_mismatch(compile([](const Tensor& x) { return gelu(x); }), ramp({8}));
  const std::string start = "minimize case.json -i case.safetensors ";
  check_prints(start + "-o small.json", 2, "nothing to minimize", FRIT_COMMAND);
  check_prints(start + "-o small.json --atol 1", 2, "nothing to minimize");
  check_prints(start + "-o small", 2, "must end in .json");
  check_prints(start + "-o ./case.json", 2, "would replace");
  check_prints(start + "-o missing/small.json", 2, "missing/small.json");
  check_prints(start, 2, "--output");
  CHECK(std::ranges::distance(std::filesystem::directory_iterator(folder_.path())) == 3);
}

}  // namespace
}  // namespace frit::testing
