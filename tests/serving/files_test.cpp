// Graph files as users meet them. The fixtures are of format 1, and must never be changed.

#include <doctest/doctest.h>
#include <fmt/ranges.h>
#include <frit/frit.h>
#include <sys/resource.h>

#include <bit>
#include <fstream>

#include "ir/format/json.h"
#include "runtime/core/allocator.h"
#include "support/files.h"
#include "support/processes.h"
#include "support/tensors.h"

namespace frit::testing {
namespace {

using Kind = Error::Kind;

TEST_CASE("format 1: symbols, sizes and guards") {
  const Model model = load(fixture("graphs/sizes.json"));
  const auto run = [&](int length, int other, int shift) {
    return model(
        {full({other}, 9, DType::i32), shift, {"Eingabe ✓", counting({length}, DType::i32)}});
  };
  const std::vector<Tensor> results = run(5, 1, -2);
  check_values(results[0], {2}, {3, 4});
  check_values(results[1], {2, 2}, {0, 1, 2, 3});
  check_values(results[2], {3}, {1, 2, 3});
  check_values(results[3], {4}, {9, 3, 4, 9});
  for (const auto& [length, other, shift] :
       {std::array{1, 1, -1}, {101, 1, -1}, {5, 0, -1}, {5, 4, -1}, {5, 1, 0}, {4, 1, -1}}) {
    CHECK_THROWS_AS(run(length, other, shift), Error);
  }
}

TEST_CASE("format 1: dtypes and numbers") {
  using enum DType;
  const std::vector<Tensor> results =
      load(fixture("graphs/numbers.json"))({make({2}, {0, 3}, f64), 0.5});
  const std::array dtypes{boolean, u8, i8, i16, i32, i64, f16, bf16, f32, f64, c64, c128};
  for (std::size_t index = 0; index < dtypes.size(); ++index) {
    CHECK(results[index].dtype() == dtypes[index]);
    CHECK(sum(abs(to(results[index], c128))).item() == (index == 0 ? 1 : 3));
  }
  check_same(results[12], make({2}, {0, 1.5}, f16));
  check_same(results[13], make({2}, {1, 4}, i8));
  check_same(results[14], make({2}, {1, 4}, f32));
  check_same(results[15], make({2}, {1, 1}, boolean));
  CHECK(results[16].item<std::int64_t>() == INT64_MIN);
  const std::array<std::uint64_t, 6> bits{0x7ff0000000000000, 0xfff0000000000000,
                                          0x7ff8000000000000, 0xfff8000000000123,
                                          0x8000000000000000, 1};
  CHECK(
      std::ranges::equal(results[17].to_vector(), bits, {}, std::bit_cast<std::uint64_t, double>));
}

TEST_CASE("format 1: layouts, names and writes") {
  const Model model = load(fixture("graphs/writes.json"));
  const Tensor x = counting({2, 2});
  const std::vector<Tensor> results = model({x, counting({2, 2}, DType::f32, 1)});
  check_values(x, {2, 2}, {0, 1, -1, -1});
  CHECK(results[0].data() == x.data());
  check_values(results[1], {2}, {3, 7});
  CHECK(results[1].names() == std::vector<std::string>{"row"});
  check_values(results[2], {2, 2}, {1, -1, 0, -1});
  check_values(results[3], {2, 2}, {1, 0, 0, 1});
  check_values(results[4], {2, 3}, {1, 0, 1, -1, -1, -1});
  CHECK_THROWS_AS(model({x, x}), Error);
}

TEST_CASE("a user's text reaches no generated code") {
  const std::string text = ir::quote("marker\"*/ }\n#error marker\ndefine void @marker() {\\");
  const ScratchFolder folder;
  const Model model = load(folder.write(
      "größe ✓.json",
      fmt::format(R"({{"format": 1, "symbols": [{{"name": "marker", "example": 3}}], "inputs": [
        {{"id": {0}, "dtype": "f32", "sizes": ["marker"]}},
        {{"id": "i", "name": "marker", "dtype": "i64", "sizes": [2]}},
        {{"id": "y", "dtype": "f32", "sizes": [2], "names": ["marker"]}}], "nodes": [
        {{"id": "a", "op": "gather", "args": {{"input": {0}, "dim": 0, "index": "i"}}, "source": {0}}},
        {{"id": "marker", "op": "add", "args": {{"input": "a", "other": "y"}}, "source": {0}}}],
        "outputs": ["marker"]}})",
                  text)));
  check_values(model({counting({3}), tensor<std::int64_t>({2, 0}), ones({2})})[0], {2}, {3, 1});
  for (const char* stage : {"llvm", "asm", "cuda", "hip"}) {
    CHECK_MESSAGE(model.dump(stage).find("marker") == std::string::npos, stage);
  }
}

/// The items that `pattern` gives for 1 to `count`. Its {0} is that number, and {1} the one before.
std::string numbered(int count, const std::string& pattern) {
  std::vector<std::string> items;
  for (int number = 1; number <= count; ++number) {
    items.push_back(fmt::format(fmt::runtime(pattern), number, number - 1));
  }
  return fmt::to_string(fmt::join(items, ","));
}

/// A graph with symbols s0 to s64, all 1, and one input, "v0".
std::string graph_of(std::string_view sizes, std::string_view nodes, std::string_view guards = "") {
  return fmt::format(
      R"({{"format": 1, "symbols": [{}], "guards": [{}], "outputs": [], "nodes": [{}],
           "inputs": [{{"id": "v0", "dtype": "f32", "sizes": [{}]}}]}})",
      numbered(65, R"({{"name": "s{1}", "example": 1}})"), guards, nodes, sizes);
}

/// Loads in a child that may have 300 MB more memory, and 20 seconds.
void check_refused_cheaply(const std::string& text, std::string_view part) {
  const ScratchFolder folder;
  const std::string path = folder.write("a.json", text);
  const auto is_refused = [&] {
    // AddressSanitizer needs more of both.
    if (!runtime::is_allocator_replaced()) {
      rlim_t pages = 0;
      std::ifstream("/proc/self/statm") >> pages;
      const rlimit memory{pages * getpagesize() + (300 << 20), RLIM_INFINITY};
      const rlimit seconds{20, 20};
      setrlimit(RLIMIT_AS, &memory);
      setrlimit(RLIMIT_CPU, &seconds);
    }
    try {
      load(path);
    } catch (const Error& error) {
      return std::string_view(error.what()).find(part) != std::string::npos;
    }
    return false;
  };
  CHECK_MESSAGE(status_in_child(is_refused) == 0, std::string(part));
}

TEST_CASE("a small file that asks for much is refused under a memory cap") {
  const std::string unbind = R"({"op": "unbind", "args": {"input": "v0"}})";
  check_refused_cheaply(graph_of("1000000," + numbered(63, "1"), unbind),
                        "nodes[0]: unbind: there would be 1000000 pieces");
  check_refused_cheaply(graph_of("32000," + numbered(63, "1"), unbind),
                        "nodes[0]: the axes of all results number more than");
  check_refused_cheaply(graph_of(numbered(40, R"("s{0} + 1")"), ""),
                        "inputs[0]: a symbolic size has more than 65536 factors");
  check_refused_cheaply(graph_of(R"("s0")", "", numbered(60, R"("s{0} == s{1} * s{1}")")),
                        "]: a symbolic size has more than 65536 factors");
  check_refused_cheaply(graph_of(R"("s0")", numbered(60, R"(
        {{"id": "a{0}", "op": "unsqueeze", "args": {{"input": "v{1}", "dim": 1}}}},
        {{"id": "b{0}", "op": "mul", "args": {{"input": "a{0}", "other": "v{1}"}}}},
        {{"id": "v{0}", "op": "flatten", "args": {{"input": "b{0}"}}}})")),
                        "nodes[38]: the factors of a size number more than 4096");
  check_refused_cheaply(graph_of(R"(2], "strides": [-9223372036854775808)", ""),
                        "inputs[0]: no tensor can have the strides");
}

}  // namespace
}  // namespace frit::testing
