// Attention in cuDNN and in blocks. The mocks have so little memory that these sizes need blocks.

#include "driver/gpus.h"
#include "driver/library_checks.h"
#include "driver/mock/machine.h"
#include "frontend/compile/gpu_code.h"
#include "frontend/compile/variant_cache.h"
#include "ir/ops/primitives/primitives.h"
#include "passes/pipeline.h"
#include "support/tensors.h"

namespace frit::testing {
namespace {

constexpr double half_tolerance = 1.0 / 64;

Tensors heads(std::int64_t queries, std::int64_t keys, std::int64_t key_heads, DType dtype) {
  return {noise({2, 2, queries, 8}, dtype), noise({2, key_heads, keys, 8}, dtype),
          noise({2, key_heads, keys, 16}, dtype), noise({2, 2, queries, 16}, dtype)};
}

/// The result, and the gradients that the fourth tensor gives. A fifth is the mask.
Body with_gradients(bool is_causal) {
  return [is_causal](const Tensors& x) {
    const auto attend = [&](const Tensor& query, const Tensor& key, const Tensor& value) {
      return scaled_dot_product_attention(
          query, key, value,
          {.attn_mask = x.size() > 4 ? std::optional(x[4]) : std::nullopt,
           .is_causal = is_causal,
           .enable_gqa = true});
    };
    const auto [result, pullback] = vjp(attend, x[0], x[1], x[2]);
    const auto [of_query, of_key, of_value] = pullback(x[3]);
    return Tensors{result, of_query, of_key, of_value};
  };
}

TEST_CASE("attention of halves and its gradients are each one call of cuDNN") {
  const Device gpu = test_gpu();
  for (const bool is_causal : {false, true}) {
    const OnGpu function(gpu, with_gradients(is_causal));
    const Tensors given = is_causal ? heads(20, 24, 1, DType::bf16) : heads(17, 9, 2, DType::f16);
    check_calls(gpu, "cudnnBackendExecute", 2, [&] { function.check(given, half_tolerance); });
    CHECK_EQ(function.steps("matmul"), 0);
  }
}

TEST_CASE("attention that cuDNN declines runs in blocks" * doctest::skip(has_real_gpu())) {
  constexpr int not_supported = 3000;
  const Device gpu = test_gpu();
  const OnGpu function(gpu, [](const Tensors& x) {
    return Tensors{scaled_dot_product_attention(x[0], x[1], x[2], {.is_causal = true})};
  });
  MockMachine::of(gpu.kind()).plant_failure("cudnnBackendFinalize", not_supported);
  check_calls(gpu, "cudnnBackendExecute", 0,
              [&] { function.check(heads(40, 40, 2, DType::bf16), half_tolerance); });
}

TEST_CASE("masked attention and its gradients run in blocks, at any length") {
  const OnGpu function(library_gpus().back(), with_gradients(false),
                       {.dynamic_axes = {{0, {2}}, {3, {2}}, {4, {0}}}, .trace_once = true});
  for (const std::int64_t queries : {70, 64}) {
    Tensors given = heads(queries, 33, 1, DType::f32);
    given.push_back(noise({queries, 33}) > 0);
    // The first query sees nothing.
    copy_(select(given[4], 0, 0), false);
    function.check(given, 1e-5);
  }
  function.check_compiled_once();
  CHECK((has_real_gpu() || function.steps("for ") == 2));
}

TEST_CASE("attention that is spelled out runs in blocks too") {
  const OnGpu function(test_gpu(), [](const Tensors& x) {
    return Tensors{matmul(softmax(matmul(x[0], transpose(x[1], 2, 3)) / 3, -1), x[2])};
  });
  function.check(heads(50, 30, 2, DType::f32), 1e-5);
  CHECK((has_real_gpu() || function.steps("for ") == 1));
}

// A Llama layer.

struct Llama {
  std::int64_t width;
  std::int64_t hidden;
  std::int64_t head;
  std::int64_t key_width;

  /// The tokens, the rotary angles, and the weights.
  [[nodiscard]] std::vector<Sizes> sizes(std::int64_t length) const {
    return {{1, length, width}, {length, head},     {width},        {width, width},
            {key_width, width}, {key_width, width}, {width, width}, {width},
            {hidden, width},    {hidden, width},    {width, hidden}};
  }

  Tensors operator()(const Tensors& given) const {
    const Tensor& x = given[0];
    const auto normed = [&](const Tensor& y, const Tensor& weight) {
      return rms_norm(y, {width}, weight, 1e-5);
    };
    const auto project = [&](const Tensor& weight) {
      return transpose(unflatten(linear(normed(x, given[2]), weight), 2, {-1, head}), 1, 2);
    };
    const auto rotated = [&](const Tensor& y) {
      const Tensors halves = chunk(y, 2, -1);
      return y * cos(given[1]) + cat({-halves[1], halves[0]}, -1) * sin(given[1]);
    };
    const Tensor attended =
        scaled_dot_product_attention(rotated(project(given[3])), rotated(project(given[4])),
                                     project(given[5]), {.is_causal = true, .enable_gqa = true});
    const Tensor y = x + linear(flatten(transpose(attended, 1, 2), 2), given[6]);
    const Tensor z = normed(y, given[7]);
    return {y + linear(silu(linear(z, given[8])) * linear(z, given[9]), given[10])};
  }
};

TEST_CASE("a bf16 Llama layer gives eager's results") {
  const Llama small{.width = 32, .hidden = 48, .head = 8, .key_width = 16};
  Tensors given;
  for (const Sizes& sizes : small.sizes(36)) {
    given.push_back((noise(sizes) / (sizes.size() == 2 ? 6 : 1)).to(DType::bf16));
  }
  OnGpu(test_gpu(), small).check(given, 1.0 / 32);
}

/// Runs only the passes, for a GPU with plenty of memory.
passes::Compilation compiled_for(Device gpu, const Body& body, const std::vector<Sizes>& sizes) {
  detail::Leaves examples;
  for (const Sizes& each : sizes) {
    examples.tensors.push_back(Tensor::meta(each, DType::bf16));
  }
  const auto on_leaves = [&](const detail::Leaves& given) {
    return detail::Leaves{body(given.tensors)};
  };
  ir::Target target = frontend::target_of(gpu, false);
  target.block_bytes = ir::Target().block_bytes;
  return passes::run_pipeline(
      frontend::trace_variant(on_leaves, examples, {Options()}).traced.graph, target, {});
}

double arena_bytes(const ir::Program& program) {
  std::int64_t bytes = 0;
  for (const ir::Slot& slot : program.slots) {
    bytes += slot.bytes.constant();
  }
  return static_cast<double>(bytes);
}

/// Whether anything but a view or a matmul of halves reads one of the graph's matrices of weights.
bool widens_weights(const ir::Graph& graph) {
  std::vector<bool> is_weight(graph.nodes().size());
  for (const ir::ValueId input : std::span(graph.inputs()).subspan(2)) {
    is_weight[input.node] = graph.type_of(input).rank() == 2;
  }
  return std::ranges::any_of(graph.nodes(), [&](const ir::Node& node) {
    if (std::ranges::none_of(node.call.operands,
                             [&](ir::ValueId x) { return is_weight[x.node]; })) {
      return false;
    }
    const bool is_view = ir::role_of(node.call) == ir::prim::Role::view;
    is_weight[graph.position_of(node)] = is_view;
    return !is_view && ir::kind_of(node.call) != ir::prim::Kind::mixed_matmul;
  });
}

TEST_CASE("a bf16 Llama layer widens no weight, and takes memory linear in its length") {
  const Llama large{.width = 4096, .hidden = 14336, .head = 128, .key_width = 1024};
  for (const Device gpu : library_gpus()) {
    for (const std::int64_t length : {1, 8192, 32768, 131072}) {
      INFO(length, " tokens on ", to_string(gpu));
      const passes::Compilation compiled = compiled_for(gpu, large, large.sizes(length));
      CHECK_FALSE(widens_weights(compiled.decomposed));
      // The widest activations take 28 KB for each token, and a few are alive at once.
      CHECK_LE(arena_bytes(compiled.program), 120e3 * static_cast<double>(length));
    }
  }
}

TEST_CASE("without a library, a large convolution copies only a block of its windows") {
  const Body layer = [](const Tensors& x) {
    return Tensors{conv2d(x[0], x[1], x[2], {.padding = 1})};
  };
  // MIOpen does not take this one, since it would round the sums before the bias is added.
  const passes::Compilation compiled =
      compiled_for(library_gpus().back(), layer, {{1, 256, 1024, 1024}, {256, 256, 3, 3}, {256}});
  // The sums in f32 take 1.07 GB, and all the windows would take 4.8 GB.
  CHECK_LE(arena_bytes(compiled.program), 1.7e9);
}

}  // namespace
}  // namespace frit::testing
