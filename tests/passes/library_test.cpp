#include <doctest/doctest.h>

#include <cmath>
#include <cstring>
#include <random>

#include "codegen/cpu/compiler.h"
#include "ir/base/dtypes.h"
#include "ir/format/graph_text.h"
#include "passes/cpu/library/rows.h"
#include "passes/decompositions/decompose.h"
#include "passes/graph/simplify.h"
#include "passes/pipeline.h"
#include "runtime/cpu/executable.h"
#include "support/graphs.h"

namespace frit::passes {
namespace {

using ir::Axes;
using ir::Graph;
using ir::Shape;
using ir::ValueId;
using runtime::Array;
using testing::ops_of;

struct Writer : testing::GraphWriter {
  Writer() : GraphWriter(Graph::Form::functional) {}

  /// A graph whose outputs are the results of one primitive.
  const Graph& finish_with(const auto& primitive) {
    return finish(graph.add_call(ir::call_of(primitive)));
  }
};

bool has_library_call(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [](const ir::Node& node) {
    return ir::role_of(node.call) == prim::Role::library_call;
  });
}

/// The elements are few and small, so that keys have ties and masks have both values.
template <class Element>
void fill(const Array& array, std::mt19937& random) {
  for (std::int64_t index = 0; index < array.numel(); ++index) {
    const auto drawn = static_cast<int>(random() % 9) - 4;
    const auto element = static_cast<Element>(std::is_same_v<Element, bool> ? drawn > 0 : drawn);
    std::memcpy(array.data + index * sizeof(Element), &element, sizeof(Element));
  }
}

/// Runs a graph of f64, i64 and bool inputs on the CPU, and gives the elements of all its outputs.
std::vector<double> run(const Graph& graph) {
  std::mt19937 random(5);
  std::vector<Array> inputs;
  for (const ValueId input : graph.inputs()) {
    const Array& array = inputs.emplace_back(Array::allocate(graph.type_of(input)));
    if (array.dtype == DType::f64) {
      fill<double>(array, random);
    } else if (array.dtype == DType::i64) {
      fill<std::int64_t>(array, random);
    } else {
      fill<bool>(array, random);
    }
  }
  std::vector<const Array*> addresses;
  std::ranges::transform(inputs, std::back_inserter(addresses), [](auto& each) { return &each; });

  const ir::SymbolScope scope;
  const ir::Program program = run_pipeline(graph, codegen::cpu::host_target(), nullptr).program;
  const runtime::Executable executable(program, codegen::cpu::compile(program));
  std::vector<double> elements;
  for (const Array& result : executable.run(addresses, {}, 1)) {
    for (std::int64_t index = 0; index < result.numel(); ++index) {
      const bool is_real = result.dtype == DType::f64;
      elements.push_back(
          is_real ? reinterpret_cast<const double*>(result.data)[index]
                  : static_cast<double>(reinterpret_cast<const std::int64_t*>(result.data)[index]));
    }
  }
  return elements;
}

/// Compares what the CPU's library gives with what an empty library does.
void check_fallback(const Graph& graph) {
  INFO(to_string(graph));
  const Graph fallback = select_library_calls(graph, {}, {});
  REQUIRE(!has_library_call(fallback));
  const std::vector<double> expected = run(graph);
  const std::vector<double> actual = run(fallback);
  REQUIRE(!expected.empty());
  const auto agree = [](double left, double right) {
    return std::fabs(left - right) <= 1e-10 * (1 + std::fabs(left)) ||
           (std::isnan(left) && std::isnan(right));
  };
  CHECK(std::ranges::equal(expected, actual, agree));
}

TEST_CASE("the fallback of matmul agrees with the library") {
  Writer make;
  const ValueId left = make.input({2, 7, 13}, DType::f64);
  check_fallback(make.finish_with(prim::Matmul{left, make.input({2, 13, 9}, DType::f64)}));
}

TEST_CASE("the fallback of sort agrees with the library") {
  for (const std::int64_t count : {3, 17}) {
    Writer make;
    check_fallback(make.finish_with(prim::Sort{make.input({2, 3, 17}, DType::i64), count}));
  }
}

TEST_CASE("the fallback of a reduction of segments agrees with its loops") {
  for (const ir::Reduction reduction : {ir::Reduction::sum, ir::Reduction::max}) {
    Writer make;
    const ValueId input = make.input({9, 3}, DType::f64);
    const ValueId all = make("prim.iota", 9);
    const ValueId offsets = make.graph.add_call(ir::call_of(prim::Slice{all, 0, 1, 3, 3})).front();
    check_fallback(make.finish_with(prim::SegmentReduce{input, offsets, reduction}));
  }
}

TEST_CASE("the fallback of convolution agrees with the library") {
  struct Case {
    std::int64_t groups;
    std::int64_t features;
    std::int64_t channels;
    std::int64_t stride;
  };
  for (const auto [groups, features, channels, stride] : {Case{2, 9, 3, 2}, Case{4, 1, 1, 1}}) {
    for (const bool is_transposed : {false, true}) {
      const Shape image{7, 9};
      const Shape maps{(6 / stride) + 1, (6 / stride) + 1};
      const Shape& from = is_transposed ? maps : image;
      Writer make;
      const ValueId input = make.input(
          {2, groups * (is_transposed ? features : channels), from[0], from[1]}, DType::f64);
      const ValueId filters = make.input({groups, features, channels, 3, 2}, DType::f64);
      check_fallback(
          make.finish_with(prim::Convolution<ValueId>{.input = input,
                                                      .filters = filters,
                                                      .result_sizes = is_transposed ? image : maps,
                                                      .strides = {stride, stride},
                                                      .dilations = {1, 2},
                                                      .padding_before = {1, 0},
                                                      .padding_after = {1, 0},
                                                      .is_transposed = is_transposed}));
    }
  }
}

/// Four query heads share two heads of keys and values.
prim::Attention<ValueId> grouped_attention(Writer& make) {
  return {make.input({2, 4, 6, 5}, DType::f64), make.input({2, 2, 3, 5}, DType::f64),
          make.input({2, 2, 3, 7}, DType::f64)};
}

TEST_CASE("the fallback of attention agrees with the library") {
  const Shape scores{2, 4, 6, 3};
  Writer make;
  prim::Attention attention = grouped_attention(make);
  SUBCASE("causal, with its logsumexp, and with rows that a mask empties") {
    attention.bias = make.input(scores, DType::boolean);
    attention.is_causal = true;
    attention.gives_logsumexp = true;
  }
  SUBCASE("with a bias and a fill") {
    attention.bias = make.input(scores, DType::f64);
    attention.scale = 0.3;
    attention.allowed = make.input(scores, DType::boolean);
    attention.fill = -2;
  }
  SUBCASE("with NaN for the rows that a mask empties") {
    attention.allowed = make.input(scores, DType::boolean);
    attention.fill = -HUGE_VAL;
    attention.zeroes_masked_rows = false;
  }
  check_fallback(make.finish_with(attention));
}

TEST_CASE("the fallback of attention's backward pass agrees with the library") {
  Writer make;
  prim::Attention forward = grouped_attention(make);
  forward.is_causal = true;
  forward.gives_logsumexp = true;
  const std::vector<ValueId> results = make.graph.add_call(ir::call_of(forward));
  const ValueId gradient = make.input({2, 4, 6, 7}, DType::f64);
  check_fallback(make.finish_with(
      prim::AttentionBackward<ValueId>{forward.query, forward.key, forward.value, std::nullopt,
                                       true, std::nullopt, gradient, results[0], results[1]}));
}

/// Has each library primitive, and a half that the CPU would keep narrow.
Graph network() {
  Writer make;
  const ValueId images = make.input({2, 4, 6, 6}, DType::bf16);
  const ValueId maps = make("conv2d", images, make.input({16, 4, 3, 3}, DType::bf16));
  const ValueId heads = make("scaled_dot_product_attention", maps, maps, maps);
  const ValueId logits = make("linear", heads, make.input({8, 4}, DType::bf16));
  return make.finish({make("argsort", logits)});
}

TEST_CASE("a decomposed graph is the same for every target") {
  const std::string expected = to_string(simplify(decompose(network())));
  for (const char* op : {"prim.convolution(", "prim.attention(", "prim.matmul(", "prim.sort("}) {
    CHECK(expected.find(op) != std::string::npos);
  }
  std::vector<std::string> selected;
  for (const ir::Target& target : {ir::Target{.vector_bytes = 16}, ir::Target{.vector_bytes = 64},
                                   ir::Target{.architecture = ir::Target::Architecture::cuda,
                                              .vector_bytes = 16,
                                              .warp_lanes = 32}}) {
    std::string simplified;
    const auto observe = [&](std::string_view pass, const PassText& text) {
      if (pass == "simplify") {
        simplified = text();
      }
    };
    const ir::SymbolScope scope;
    selected.push_back(to_string(run_pipeline(network(), target, observe).decomposed));
    CHECK(simplified == expected);
  }
  CHECK(selected[0] != selected[1]);
  CHECK(selected[0].find("prim.packed_convolution(") != std::string::npos);
  CHECK(selected[2].find("prim.vendor_convolution(") != std::string::npos);
  CHECK(selected[2].find("attention(") == std::string::npos);
}

TEST_CASE("the first row that supports a call rewrites it") {
  Writer make;
  const ValueId x = make.input({3, 5});
  const ValueId weight = make("prim.cast", make.input({5, 16}, DType::bf16), DType::f32);
  const Graph& graph = make.finish_with(prim::Matmul{x, weight});
  CHECK(ops_of(select_library_calls(graph, cpu_library(), {})) == "prim.matmul");
  CHECK(ops_of(select_library_calls(graph, cpu_library(), {}, {false, true}))
            .ends_with("prim.contiguous prim.packed_matmul"));
  const std::vector<LibraryRow> plain{{prim::Kind::matmul}};
  CHECK(ops_of(select_library_calls(graph, plain, {})) == "prim.cast prim.matmul");
}

TEST_CASE("the matmuls of a fallback go through the library") {
  Writer make;
  const Graph& graph = make.finish_with(grouped_attention(make));
  const std::vector<LibraryRow> plain{{prim::Kind::matmul}};
  const Graph selected = select_library_calls(graph, plain, {});
  const auto is_matmul = [](const ir::Node& node) {
    return ir::kind_of(node.call) == prim::Kind::matmul;
  };
  CHECK(std::ranges::count_if(selected.nodes(), is_matmul) == 2);
}

}  // namespace
}  // namespace frit::passes
