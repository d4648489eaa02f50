#include "runtime/cpu/attention/attention.h"

#include <frit/frit.h>

#include <cstring>
#include <limits>
#include <random>
#include <set>

#include "codegen/cpu/microkernels/microkernels.h"
#include "frontend/dispatch/access.h"
#include "frontend/dispatch/dispatch.h"
#include "ir/base/dtypes.h"
#include "runtime/core/allocator.h"
#include "support/tensors.h"

namespace frit::testing {
namespace {

using frontend::dispatch_many;
using Bias = ir::Attention::Rules::Bias;
using Tensors = std::vector<Tensor>;
using Count = std::int64_t;

constexpr double inf = std::numeric_limits<double>::infinity();

/// A random call, which the library call and eager both carry out.
class Problem {
 public:
  Problem(unsigned seed, DType dtype) : random_(seed), dtype_(dtype) {
    manual_seed(seed);
    const Count batch = among({1, 1, 2});
    const Count key_heads = among({1, 2});
    const Count heads = key_heads * among({1, 1, 3});
    const Count queries = among({0, 1, 1, 1, 2, 7, 16, 21, 70});
    const Count keys = among({0, 1, 3, 8, 21, 70, 140, 290});
    const Count width = among({0, 3, 16, 16, 32, 21});
    const Count value_width = among({0, 1, 16, 16, 19, 80});
    query_ = operand({batch, heads, queries, width});
    key_ = operand({batch, key_heads, keys, width});
    value_ = operand({batch, key_heads, keys, value_width});
    gradient_ = operand({batch, heads, queries, value_width});
    rules_.is_causal = among({0, 0, 1}) == 1;
    rules_.bias = static_cast<Bias>(among({0, 1, 2}));
    if (rules_.bias != Bias::none) {
      mask_ = expand(draw_mask(queries, keys), {batch, heads, queries, keys});
    }
  }

  /// The backward pass reads `rounded_result`, as the library call's does.
  [[nodiscard]] Tensors expected(const Tensor& rounded_result) const {
    const auto wide = [](const Tensor& x) { return to(x, DType::f64); };
    const auto mask = rules_.bias == Bias::real ? std::optional(wide(*mask_)) : mask_;
    Tensors results = dispatch_many("attention_with_logsumexp", wide(query_), wide(key_),
                                    wide(value_), mask, rules_.is_causal);
    for (const Tensor& each :
         dispatch_many("attention_backward", wide(gradient_), wide(query_), wide(key_),
                       wide(value_), wide(rounded_result), results[1], mask, rules_.is_causal)) {
      results.push_back(each);
    }
    return results;
  }

  /// The forward pass alone, with queries that are reals.
  Tensor with_real_queries(const runtime::AttentionKernels& kernels) {
    const Tensor result = scrambled(to(full_like(gradient_, 7), real()));
    Tensors operands = {to(query_, real()), key_, value_};
    if (mask_) {
      operands.push_back(*mask_);
    }
    perform(kernels, operands, {result}, 1);
    return result;
  }

  [[nodiscard]] ir::Attention::Rules rules() const { return rules_; }

  /// The result, the logs and the three gradients.
  Tensors actual(const runtime::AttentionKernels& kernels, int threads) {
    const Tensor result = scrambled(full_like(gradient_, 7));
    const Tensor logs = full({query_.size(0), query_.size(1), query_.size(2)}, 7, real());
    const Tensors gradients = {scrambled(full_like(query_, 7)), scrambled(full_like(key_, 7)),
                               scrambled(full_like(value_, 7))};
    Tensors operands = {query_, key_, value_};
    if (mask_) {
      operands.push_back(*mask_);
    }
    perform(kernels, operands, {result, logs}, threads);
    operands.insert(operands.end(), {gradient_, result, logs});
    perform(kernels, operands, gradients, threads);
    return {result, logs, gradients[0], gradients[1], gradients[2]};
  }

 private:
  [[nodiscard]] DType real() const { return ir::widened(dtype_); }

  Count among(std::initializer_list<Count> choices) {
    return choices.begin()[random_() % choices.size()];
  }

  /// The same values, now and then with other strides.
  Tensor scrambled(const Tensor& x) {
    const Count axis = among({-1, -1, -1, -1, 1, 2});
    return axis < 0 ? x : transpose(contiguous(transpose(x, axis, axis + 1)), axis, axis + 1);
  }

  /// Now and then it holds a NaN, which skipping a block must not hide.
  Tensor operand(const Sizes& sizes) {
    const Tensor x = randn(sizes, dtype_);
    if (x.numel() > 0 && random_() % 12 == 0) {
      const auto position = static_cast<Count>(random_() % Count{x.numel()});
      copy_(select(flatten(x), 0, position), full({}, NAN, dtype_));
    }
    return scrambled(x);
  }

  /// A band that leaves the first queries nothing, or padding, or noise.
  Tensor draw_mask(Count queries, Count keys) {
    const Tensor distance = arange(keys) - (unsqueeze(arange(queries), 1) * 3);
    const Tensors choices = {(distance < -2) & (distance > -60), arange(keys) < keys / 2,
                             rand({queries, keys}) > 0.3, rand({queries, 1}) > 0.3};
    const Tensor& allowed = choices[random_() % choices.size()];
    return rules_.bias == Bias::boolean ? allowed
                                        : where(allowed, randn(allowed.sizes(), real()), -inf);
  }

  void perform(const runtime::AttentionKernels& kernels, const Tensors& operands,
               const Tensors& results, int threads) const {
    ir::Program program;
    std::vector<const runtime::Array*> arrays;
    const auto strided = [&](const Tensor& x) {
      const runtime::Array& array = frontend::array_of(x);
      program.buffers.push_back({ir::Buffer::Kind::input, arrays.size(), 0});
      arrays.push_back(&array);
      return ir::Strided{.buffer = static_cast<ir::BufferId>(arrays.size() - 1),
                         .strides = {array.strides.begin(), array.strides.end()}};
    };
    const auto& query = frontend::array_of(query_).sizes;
    const auto& value = frontend::array_of(value_).sizes;
    ir::Attention work{rules_, value[1], query[2], value[2], query[3], value[3], {}};
    const DType dtype = operands[0].dtype();
    work.narrow_keys = dtype != dtype_ ? std::optional(dtype_) : std::nullopt;
    work.rules.is_backward = results.size() == 3;
    std::ranges::transform(results, work.results.begin(), strided);
    ir::LibraryCall library_call{.work = work, .dtype = dtype, .batch = {query[0], query[1]}};
    std::ranges::transform(operands, std::back_inserter(library_call.operands), strided);
    runtime::attend(kernels, library_call, runtime::Frame(program, arrays, {}, runtime::Memory()),
                    threads);
  }

  std::mt19937 random_;
  DType dtype_;
  ir::Attention::Rules rules_;
  Tensor query_;
  Tensor key_;
  Tensor value_;
  Tensor gradient_;
  std::optional<Tensor> mask_;
};

bool same_bits(const Tensor& left, const Tensor& right) {
  return std::ranges::equal(left.to_vector(), right.to_vector(), [](double a, double b) {
    return a == b || (std::isnan(a) && std::isnan(b));
  });
}

void check_against_eager(std::string_view target, DType dtype, int rounds, unsigned& seed) {
  const auto tables = codegen::cpu::jit_microkernels(ir::parse_target(target));
  const runtime::AttentionKernels& kernels = tables.attention(dtype);
  const double of_reals = dtype == DType::f64 ? 1e-13 : 2e-5;
  const double one_rounding = of_reals + (dtype == DType::f16 ? 0x1p-11 : 0x1p-8);
  // Each term is then off by a rounding, and the terms of a gradient may cancel.
  const double of_halves = kernels.uses_pairs(dtype) ? 8 * one_rounding : one_rounding;
  CAPTURE(target);
  CAPTURE(name_of(dtype));
  for (int round = 0; round < rounds; ++round) {
    ++seed;
    CAPTURE(seed);
    Problem problem(seed, dtype);
    const Tensors serial = problem.actual(kernels, 1);
    const Tensors expected = problem.expected(serial[0]);
    const Tensors parallel = round % 4 == 0 ? problem.actual(kernels, 3) : serial;
    for (std::size_t result = 0; result < expected.size(); ++result) {
      CAPTURE(result);
      check_values(serial[result], expected[result].sizes(), expected[result].to_vector(),
                   ir::is_half(serial[result].dtype()) ? of_halves : of_reals);
      CHECK(same_bits(serial[result], parallel[result]));
    }
    if (ir::is_half(dtype)) {
      check_values(problem.with_real_queries(kernels), expected[0].sizes(), expected[0].to_vector(),
                   of_reals);
    }
  }
}

TEST_CASE("blocked attention and its gradients agree with eager, for each size of vector") {
  unsigned seed = 0;
  for (const char* target :
       {"x86_64,vector_bits=256", "x86_64,vector_bits=512", "aarch64,vector_bits=128"}) {
    check_against_eager(target, DType::f32, 60, seed);
    check_against_eager(target, DType::f64, 20, seed);
  }
}

TEST_CASE("attention in halves agrees with eager, with and without dot products") {
  unsigned seed = 1000;
  check_against_eager("x86_64,vector_bits=256", DType::f16, 30, seed);
  check_against_eager("x86_64,vector_bits=512", DType::bf16, 30, seed);
  // No instruction has 128 bits, so that target always gets the portable stand-in.
  for (const std::string bits : {"128", "256", "512"}) {
    check_against_eager("x86_64,avx512_bf16,vector_bits=" + bits, DType::bf16, 50, seed);
  }
}

TEST_CASE("preparing attention lists every microkernel that a call runs") {
  using Kernels = runtime::AttentionKernels;
  const auto recording = [](DType dtype, const char* target, std::set<int>& shapes) {
    return Kernels{dtype, ir::parse_target(target), Kernels::Table([&shapes](auto shape) {
                     shapes.insert(shape.number());
                     return Kernels::Table::Code{[](void* /*arguments*/) {}, nullptr};
                   })};
  };
  for (unsigned seed = 0; seed < 300; ++seed) {
    CAPTURE(seed);
    const DType dtype = std::array{DType::f32, DType::f16, DType::bf16}[seed % 3];
    const char* target = seed % 2 == 0 ? "x86_64,avx512_bf16,vector_bits=512" : "x86_64";
    Problem problem(seed, dtype);
    std::set<int> prepared;
    for (const bool is_backward : {false, true}) {
      ir::Attention::Rules rules = problem.rules();
      rules.is_backward = is_backward;
      runtime::prepare_attention(recording(dtype, target, prepared), rules, dtype);
    }
    std::set<int> used;
    problem.actual(recording(dtype, target, used), 1);
    CHECK(std::ranges::includes(prepared, used));

    prepared = used = {};
    runtime::prepare_attention(recording(dtype, target, prepared), problem.rules(), DType::f32);
    problem.with_real_queries(recording(dtype, target, used));
    CHECK(std::ranges::includes(prepared, used));
  }
}

TEST_CASE("the memory of attention grows linearly with the length" *
          doctest::skip(runtime::is_allocator_replaced())) {
  const auto train = compile(
      [](const Tensor& x) {
        const Tensors forward = dispatch_many("attention_with_logsumexp", x, x, x);
        const Tensor written_out = matmul(softmax(matmul(x, transpose(x, -1, -2)) * 0.25, -1), x);
        return dispatch_many("attention_backward", written_out, x, x, x, forward[0], forward[1]);
      },
      {.dynamic = true, .threads = 1});
  static std::size_t allocated = 0;
  const auto bytes_for = [&](Count length) {
    const Tensor x = randn({1, length, 16});
    allocated = 0;
    runtime::replace_allocator([](std::size_t bytes) {
      constexpr std::size_t alignment = runtime::allocation_alignment;
      allocated += bytes;
      void* const memory = std::aligned_alloc(alignment, ((bytes / alignment) + 1) * alignment);
      return std::shared_ptr<std::byte>(static_cast<std::byte*>(memory), std::free);
    });
    static_cast<void>(train(x));
    runtime::replace_allocator(nullptr);
    return allocated;
  };
  const std::size_t shorter = bytes_for(2048);
  CHECK_GT(shorter, 0);
  CHECK_LT(shorter, sizeof(float) * 2048 * 2048 / 8);
  CHECK_LE(bytes_for(8192), 4 * shorter);
}

}  // namespace
}  // namespace frit::testing
