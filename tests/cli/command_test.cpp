#include <doctest/doctest.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <frit/frit.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <cstdlib>

#include "support/files.h"

namespace frit {
namespace {

struct Outcome {
  int status = 0;
  std::string out;
  std::string errors;
};

/// A folder that holds gate.json with its inputs, in which the real command is run.
class Workspace {
 public:
  Workspace() {
    std::filesystem::copy(testing::fixture("graphs/gate.json"), folder_.path());
    save_npy(path("x.npy"), x);
    save_npy(path("scale.npy"), scale);
  }

  [[nodiscard]] std::string path(std::string_view name) const { return folder_ / name; }
  void write(std::string_view name, std::string_view text) const { folder_.write(name, text); }

  [[nodiscard]] Outcome run(std::string_view arguments) const {
    const std::string line =
        fmt::format("cd '{}' && '{}' {} >stdout 2>stderr", path(""), FRIT_COMMAND, arguments);
    const int status = std::system(line.c_str());  // NOLINT(bugprone-command-processor)
    REQUIRE(WIFEXITED(status));
    return {WEXITSTATUS(status), testing::contents_of(path("stdout")),
            testing::contents_of(path("stderr"))};
  }

  void check_prints(const std::string& arguments, std::string_view part, int status = 0) const {
    const Outcome outcome = run(arguments);
    INFO("frit ", arguments, "\n", outcome.out, outcome.errors);
    CHECK(outcome.status == status);
    CHECK((status == 2 ? outcome.errors : outcome.out).find(part) != std::string::npos);
  }

  void check_refuses(const std::string& arguments, std::string_view part) const {
    check_prints(arguments, part, 2);
  }

  void check_gate_output(const Tensor& y) const {
    const std::vector<double> inputs = x.to_vector();
    const std::vector<double> values = y.to_vector();
    REQUIRE(y.sizes() == Sizes{5, 3});
    for (std::size_t index = 0; index < values.size(); ++index) {
      const double* pair = &inputs[index / 3 * 6 + index % 3];
      const double gated = pair[0] / (1 + std::exp(-pair[0])) * pair[3];
      CHECK(values[index] == doctest::Approx(gated * scale.to_vector()[index % 3] + 0.5));
    }
  }

  const Tensor x = randn({5, 6});
  const Tensor scale = tensor({1.0F, -2.0F, 4.0F});

 private:
  testing::ScratchFolder folder_;
};

std::string one_node(std::string_view inputs, std::string_view op, std::string_view arguments) {
  return fmt::format(R"({{"format": 1, "inputs": [{}], "outputs": ["y"],
                          "nodes": [{{"id": "y", "op": "{}", "args": {{{}}}}}]}})",
                     inputs, op, arguments);
}

TEST_CASE_FIXTURE(Workspace, "command: help and usage errors") {
  check_prints("--help", "Exit status");
  check_prints("run --help", "--output");
  check_prints("--version", "frit 0.");
  check_refuses("", "subcommand");
  check_refuses("run", "graph");
  check_refuses("compare gate.json --atol -1", "--atol");
  check_refuses("run gate.json --frobnicate", "--frobnicate");
}

TEST_CASE_FIXTURE(Workspace, "command: run takes inputs in order, by name, and from safetensors") {
  save_safetensors(path("größe.safetensors"), {{"scale", scale}, {"unused", x}});
  for (const char* inputs : {"-i x.npy -i scale.npy", "-i scale.npy -i x=x.npy --static",
                             "-i größe.safetensors -i x.npy --eager"}) {
    std::filesystem::remove(path("y.npy"));
    check_prints(fmt::format("run {} -o y.npy -o half.npy gate.json", inputs), "");
    check_gate_output(load_npy(path("y.npy")));
    CHECK(load_npy(path("half.npy")).to_vector() == chunk(x, 2, -1)[1].to_vector());
  }
  check_prints("run gate.json -i x.npy -i scale.npy -o all.safetensors --threads 1", "");
  check_gate_output(load_safetensors(path("all.safetensors")).at("output0"));
  check_prints("run gate.json -i x.npy -i scale.npy", "output1: f32[5, 3]");
}

TEST_CASE_FIXTURE(Workspace, "command: an output is what its name says, and is written once") {
  const std::string run = "run gate.json -i x.npy -i scale.npy";
  check_refuses(run + " -o y.npy -o half.out", "writes .npy and .safetensors files, but not .out");
  check_refuses(run + " -o y.npy -o ./y.npy", "names this file twice");
  check_refuses(run + " -o y.npy -o absent/half.npy", "cannot write");
  CHECK_FALSE(std::filesystem::exists(path("y.npy")));
  check_prints(run + " -o /dev/null -o /dev/null", "");
  check_refuses("dump gate.json --stage dot -o gate.png", "use the suffix .dot");
  check_refuses("dump gate.json -o gate.json", "use the suffix .txt");
  check_refuses("explain gate.json -o gate.pdf", "use the suffix .html");
}

TEST_CASE_FIXTURE(Workspace, "command: minimize replaces no inputs but its own") {
  write("exp.json",
        one_node(R"({"id": "x", "dtype": "f32", "sizes": [1000]})", "exp", R"("input": "x")"));
  const std::string minimize = "minimize exp.json --atol 0 --rtol 0 --seconds 0 -o ";
  save_safetensors(path("gate.safetensors"), {{"trained", x}});
  check_refuses(minimize + "gate.json", "would replace gate.safetensors");
  CHECK(load_safetensors(path("gate.safetensors")).contains("trained"));
  check_prints(minimize + "small.json", "DIFFERS");
  check_prints(minimize + "small.json", "DIFFERS");
}

TEST_CASE_FIXTURE(Workspace, "command: run draws anew unless it is given a seed") {
  write("rand.json", one_node(R"({"id": "k", "dtype": "i64", "sizes": [], "number": true,
                                  "random": true})",
                              "rand", R"("key": "k", "size": [6])"));
  CHECK(run("run rand.json").out != run("run rand.json").out);
  CHECK(run("run rand.json --seed 0").out == run("run rand.json --seed 0").out);
}

TEST_CASE_FIXTURE(Workspace, "command: run reads Fortran order") {
  std::filesystem::copy(testing::fixture("tensors/fortran.npy"), path("f.npy"));
  write("neg.json",
        one_node(R"({"id": "x", "dtype": "f32", "sizes": [2, 3, 4]})", "neg", R"("input": "x")"));
  check_prints("run neg.json -i f.npy -o y.npy", "");
  const std::vector<double> values = load_npy(path("y.npy")).to_vector();
  REQUIRE(values.size() == 24);
  for (std::size_t index = 0; index < values.size(); ++index) {
    CHECK(values[index] == -static_cast<double>(index));
  }
}

TEST_CASE_FIXTURE(Workspace, "command: bad input exits with 2 and says what is wrong") {
  write("cut.json", testing::contents_of(path("gate.json")).substr(0, 200));
  save_npy(path("wide.npy"), zeros({5, 8}));
  save_npy(path("tall.npy"), zeros({4097, 6}));
  save_safetensors(path("other.safetensors"), {{"w", x}});
  check_refuses("run absent.json", "absent.json: cannot read");
  check_refuses("dump cut.json", "cut.json: not valid JSON");
  check_refuses("run gate.json -i x.npy", "no --input gives \"scale\"");
  check_refuses("run gate.json -i x.npy -i scale.npy -i x.npy", "no input is left");
  check_refuses("run gate.json -i x=x.npy -i x=x.npy", "given twice");
  check_refuses("run gate.json -i gate.json", "not a .npy file");
  check_refuses("compare gate.json -i other.safetensors", "none of its tensors");
  check_refuses("run gate.json -i x.npy -i scale.npy -o y.npy", "2 outputs");
  check_refuses("run gate.json -i wide.npy -i scale.npy -o y.npy -o z.npy", "8]");
  check_refuses("compare gate.json -i wide.npy", "8]");
  check_refuses("bench gate.json -i tall.npy", "4096");
  check_refuses("dump gate.json --stage tea", "tea");
  CHECK(!std::filesystem::exists(path("y.npy")));

  write("huge.json", one_node(R"({"id": "x", "dtype": "f32", "sizes": [1000000000, 1000000000]})",
                              "neg", R"("input": "x")"));
  check_refuses("compare huge.json", "memory");
}

TEST_CASE_FIXTURE(Workspace, "command: compare exits with 1 on a mismatch") {
  write("tanh.json",
        one_node(R"({"id": "x", "dtype": "f32", "sizes": [4096]})", "tanh", R"("input": "x")"));
  check_prints("compare tanh.json", "f32[4096]");
  // The vector tanh is not correctly rounded, so some of these values differ in the last bit.
  check_prints("compare tanh.json --atol 0 --rtol 0", "f32[4096]", 1);
  check_prints("bench tanh.json --atol 0 --rtol 0", "f32[4096]", 1);
}

TEST_CASE_FIXTURE(Workspace, "command: random inputs fit the graph") {
  check_prints("compare gate.json", "f32[2, 3]");
  check_prints("compare gate.json -i x.npy", "f32[5, 3]");
  write("embed.json", one_node(R"({"id": "ids", "dtype": "i64", "sizes": [50]},
                                  {"id": "table", "dtype": "f32", "sizes": [3, 4]})",
                               "embedding", R"("input": "ids", "weight": "table")"));
  check_prints("compare embed.json", "f32[50, 4]");
  save_npy(path("ids.npy"), tensor(std::vector<std::int64_t>(50, 3)));
  check_refuses("compare embed.json -i ids.npy", "embedding");
}

TEST_CASE_FIXTURE(Workspace, "command: dump shows each stage, and its JSON runs") {
  check_prints("dump gate.json", "f32[s0, 3] = silu(");
  check_prints("dump gate.json --static", "f32[2, 3] = silu(");
  check_prints("dump gate.json -s decomposed", "prim.");
  check_prints("dump gate.json -s llvm", "define ");
  check_prints("dump gate.json -s dot", "digraph");
  check_prints("dump gate.json -s json -o again.json", "");
  check_prints("run again.json -i x.npy -i scale.npy -o all.safetensors", "");
  check_gate_output(load_safetensors(path("all.safetensors")).at("output0"));
}

TEST_CASE_FIXTURE(Workspace, "command: bench counts kernels") {
  check_prints("bench gate.json --seconds 0", "kernels           1\n");
  check_prints("bench gate.json --seconds 0", "f32[2, 3]  silu, mul, add\n");
}

TEST_CASE_FIXTURE(Workspace, "command: explain writes a page with times, and prints nothing") {
  const Outcome outcome = run("explain gate.json -i x.npy -o gate.html");
  CHECK(outcome.status == 0);
  CHECK(outcome.out + outcome.errors == "");
  const std::string page = testing::contents_of(path("gate.html"));
  CHECK(page.find(R"("name":"silu, mul, add","type":"f32[5, 3]")") != std::string::npos);
  CHECK(page.find(R"("calls":0)") == std::string::npos);
  check_prints("dump gate.json -s html", R"("calls":0)");
  check_refuses("explain gate.json", "--output");
}

TEST_CASE_FIXTURE(Workspace, "command: progress shows on a terminal alone, and is erased") {
  CHECK(run("bench gate.json --seconds 0.3").errors.empty());

  const int terminal = posix_openpt(O_RDWR | O_NOCTTY);
  REQUIRE(unlockpt(terminal) == 0);
  const std::string line = fmt::format("TERM=xterm '{}' bench '{}' --seconds 1 >/dev/null 2>{}",
                                       FRIT_COMMAND, path("gate.json"), ptsname(terminal));
  CHECK(std::system(line.c_str()) == 0);  // NOLINT(bugprone-command-processor)
  std::string shown;
  for (char next = 0; read(terminal, &next, 1) == 1;) {
    shown += next;
  }
  close(terminal);
  CHECK(shown.find(" s  timing calls") != std::string::npos);
  CHECK(shown.ends_with("\r\033[K"));
}

}  // namespace
}  // namespace frit
