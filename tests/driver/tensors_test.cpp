// Tensors and functions on a GPU, as a user sees them.

#include <frit/frit.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <random>
#include <utility>

#include "driver/gpus.h"
#include "frontend/dispatch/access.h"
#include "runtime/gpu/context.h"
#include "runtime/gpu/matmul.h"
#include "support/files.h"
#include "support/tensors.h"

namespace frit::testing {
namespace {

using Kind = Error::Kind;

void check_on(Device device, const Tensor& actual, const Tensor& expected) {
  CHECK_EQ(actual.device(), device);
  check_same(actual, expected, 1e-5);
}

TEST_CASE("devices are named as in PyTorch") {
  CHECK_EQ(to_string(Device("hip:3")), "hip:3");
  CHECK(Device("cuda") == Device(Device::Kind::cuda, 0));
  for (const char* name : {"", "gpu", "cuda:", "cuda:1x", "cudas", "cuda:99999999999"}) {
    check_error(Kind::argument, "a device is", [&] { return Device(name); });
  }
  for (const char* name : {"cuda:-1", "hip:256", "cpu:1"}) {
    check_error(Kind::argument, "the index of", [&] { return Device(name); });
  }
}

TEST_CASE("a function on a GPU follows its state, past max_variants too") {
  const Device gpu = test_gpu();
  for (const int max_variants : {1, 2}) {
    Tensor state = zeros({2}).to(gpu);
    Tensor on_cpu;
    const Tensor memory = ones({2}).to(gpu);
    void* const address = memory.data();
    float rate = 1;
    const auto step = compile(
        [&](const Tensor& x) {
          const Tensor wrapped = Tensor::wrap(address, DType::f32, {2}, {.device = gpu});
          state = state + x * rate + wrapped * tensor({rate, 0.F}) + zeros({2});
          on_cpu = state.to("cpu");
        },
        {.max_variants = max_variants});
    for (int call = 0; call < 3; ++call, rate += 1) {
      step(ones({2}).to(gpu));
    }
    check_report(compare(step, ones({2}).to(gpu)));
    check_on(gpu, state, tensor({12.F, 6.F}));
    check_on({}, on_cpu, tensor({12.F, 6.F}));
  }
}

TEST_CASE("tensors of any layout go to a GPU and back") {
  const Device gpu = test_gpu();
  const Tensor x = counting({4, 6}).with_names({"a", "b"});
  const Tensor there = x.to(gpu);
  CHECK(there.to(gpu).data() == there.data());
  CHECK(there.names() == x.names());
  CHECK_EQ(printed(there.to("cpu")), printed(x));
  CHECK_EQ(printed(counting({2}).to(gpu)), "f32[2] on " + to_string(gpu) + " [0, 1]");
  CHECK(transpose(x, 0, 1).to(gpu).strides() == transpose(x, 0, 1).strides());
  check_on(gpu, narrow(there, 1, 1, 3), narrow(x, 1, 1, 3));
  check_on(gpu, narrow(x, 1, 1, 3).to(gpu), narrow(x, 1, 1, 3));
  check_on(gpu, counting({40'000}).to(gpu), counting({40'000}));
  check_on(gpu, Tensor::from_dlpack(there.to_dlpack()), x);

  const ScratchFolder folder;
  const std::string path = std::string(folder.path()) + "/x.npy";
  save_npy(path, there);
  check_same(load_npy(path), x);
  check_error(Kind::argument, "not aligned", [&] {
    return Tensor::wrap(static_cast<char*>(there.data()) + 1, DType::f32, {2}, {.device = gpu});
  });
}

TEST_CASE("eager ops run on the GPU of their operands") {
  const Device gpu = test_gpu();
  for (const int size : {3, 4, 5}) {
    check_on(gpu, arange(size, DType::f32, gpu) * full({}, 2.0), arange(size) * 2.0);
  }
  manual_seed(3);
  const Tensor drawn = rand({7}, DType::f32, gpu);
  manual_seed(3);
  check_on(gpu, drawn, rand({7}));

  const Tensor x = counting({5}).to(gpu);
  copy_(narrow(x, 0, 1, 4), narrow(x, 0, 0, 4));
  check_values(copy_(zeros({5}), x), {5}, {0, 0, 1, 2, 3});
  check_values(index(x, {tensor({4, 0})}), {2}, {3, 0});
  check_error(Kind::shape, "add", [&] { return x + narrow(x, 0, 0, 2); });
}

TEST_CASE("sizes that depend on values are found on the GPU") {
  const Device gpu = test_gpu();
  const Tensor x = counting({2, 3});
  for (const Tensor& mask :
       {make({2, 3}, {0, 1, 1, 0, 0, 1}, DType::boolean), zeros({2, 3}, DType::boolean)}) {
    check_on(gpu, nonzero(mask.to(gpu)), nonzero(mask));
    check_on(gpu, masked_select(x.to(gpu), mask.to(gpu)), masked_select(x, mask));
  }
}

TEST_CASE("mixed devices are refused, eager and compiled alike") {
  const Device gpu = test_gpu();
  const Tensor there = ones({2}).to(gpu);
  const auto add_both = [](const Tensor& a, const Tensor& b) { return a + b; };
  const std::string message = "add: the tensors must be on one device, got f32[2] on " +
                              to_string(gpu) + " and f32[2] on cpu";
  check_error(Kind::device, message, [&] { return add_both(ones({2}), there); });
  check_error(Kind::device, message, [&] { return compile(add_both)(ones({2}), there); });
  CHECK_EQ(compare(compile(add_both), ones({2}), there).shared_error, message);
  const auto count_call = compile([](const Tensor& x, const Tensor& calls) {
    add_(calls, 1);
    return x * calls;
  });
  check_error(Kind::device, "cannot write 'arg1'", [&] { return count_call(there, zeros({})); });
  const Tensor other = Tensor::meta({2}, DType::f32, "hip:9");
  check_error(Kind::device, "runs on one GPU", [&] {
    compile([](const Tensor& a, const Tensor& b) {
      return std::pair(-a, -b);
    }).prepare(there, other);
    return 0;
  });
}

TEST_CASE("one function runs wherever its arguments are") {
  const Device gpu = test_gpu();
  const auto body = [](const Tensor& x, const Tensor& scale) {
    return (x + arange(x.size(0)) + tensor({1.0F, 2.0F, 3.0F})) * scale;
  };
  const auto function = compile(body);
  const Tensor x = counting({3});
  const Tensor scale = full({}, 2.0);
  check_on({}, function(x, scale), body(x, scale));
  check_on(gpu, function(x.to(gpu), scale), body(x, scale));
  CHECK_EQ(function.stats().recompile_reason, "tensor 0 moved from cpu to " + to_string(gpu));
  check_report(compare(function, x.to(gpu), scale));
  CHECK_EQ(function.stats().compiles, 2);
}

TEST_CASE("a function may move tensors itself") {
  const Device gpu = test_gpu();
  const Tensor weights = counting({3}).to(gpu);
  const auto function = compile([&](const Tensor& x) {
    const Tensor y = x.to(gpu) * weights;
    return std::tuple(y, y.to("cpu"), narrow(x, 0, 1, 1));
  });
  const Tensor x = counting({3});
  const auto [there, here, view] = function(x);
  check_on(gpu, there, x * x);
  check_on({}, here, x * x);
  CHECK(view.data<float>() == x.data<float>() + 1);
  check_report(compare(function, x));
}

TEST_CASE("compare sets a GPU against the CPU's eager mode, and leaves the arguments alone") {
  const Device gpu = test_gpu();
  double step = 1;
  const auto function =
      compile([&](const Tensor& x, const Tensor& y) { return narrow(add_(x, y + step), 0, 1, 2); },
              {.trace_once = true});
  const Tensor memory = counting({8}).to(gpu);
  const Tensor x = narrow(memory, 0, 0, 4);
  check_report(compare(function, x, narrow(memory, 0, 4, 4)));
  // These overlap, and so run op by op.
  check_report(compare(function, x, narrow(memory, 0, 1, 4)));
  check_same(memory, counting({8}));
  step = 2;
  CHECK_FALSE(compare(function, x, narrow(memory, 0, 4, 4)).ok());
}

TEST_CASE("a bad index is raised, once, when values are next read") {
  const Device gpu = test_gpu();
  const Tensor x = counting({3}).to(gpu);
  Tensor picked;
  {
    const auto function =
        compile([](const Tensor& from, const Tensor& at) { return index_select(from, 0, at); });
    const Tensor at = tensor({1, 5}).to(gpu);
    CHECK(compare(function, x, at).shared_error.starts_with("index_select"));
    picked = function(x, at);
  }
  std::string on_cpu;
  try {
    index_select(counting({3}), 0, tensor({1, 5}));
  } catch (const Error& error) {
    on_cpu = error.what();
  }
  check_error(Kind::index, on_cpu.substr(0, on_cpu.find(" (")), [&] { return picked.to_vector(); });
  synchronize(gpu);
}

/// Small integers under random strides, which may be 0, be negative or overlap.
Tensor strided_at_random(std::mt19937& random, const std::vector<std::int64_t>& sizes,
                         const Tensor& memory) {
  std::vector<std::size_t> order(sizes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, random);
  std::vector<std::int64_t> strides(sizes.size());
  std::int64_t reach = 1;
  for (const std::size_t axis : order) {
    const std::array<std::int64_t, 8> choices = {reach,     reach,  reach, reach,
                                                 reach + 1, -reach, 0,     1};
    strides[axis] = choices[random() % choices.size()];
    reach = std::max(reach, std::abs(strides[axis]) * sizes[axis]);
  }
  void* const middle = static_cast<std::byte*>(memory.data()) +
                       (std::int64_t{memory.numel()} / 2 * size_of(memory.dtype()));
  return Tensor::wrap(middle, memory.dtype(), sizes,
                      {.strides = strides, .device = memory.device()});
}

TEST_CASE("matmuls take any strides and batches") {
  // Through the CPU, which spares the emulator a compile for each layout.
  const runtime::gpu::Fallback pack = [](const ir::Call<runtime::Array>& call) {
    const runtime::Array& array = call.operands.front();
    const Tensor here = frontend::make_tensor(runtime::gpu::copy_to({}, array));
    return std::vector{frontend::array_of(contiguous(clone(here)).to(array.device))};
  };
  for (const Device gpu : has_real_gpu() ? std::vector{test_gpu()} : mock_gpus()) {
    const runtime::gpu::Queue queue(gpu);
    const auto workspace = queue.allocate_bytes(runtime::gpu::library_workspace_bytes);
    for (const DType dtype : {DType::f32, DType::f64}) {
      const Tensor here = remainder(counting({20'000}, dtype), 11);
      const Tensor there = here.to(gpu);
      for (unsigned seed = 0; seed < 150; ++seed) {
        CAPTURE(seed);
        std::mt19937 random(seed);
        std::vector<std::int64_t> left(2 + (random() % 4));
        std::ranges::generate(left,
                              [&] { return (1 + (random() % 5)) * (random() % 30 != 0 ? 1 : 0); });
        std::vector<std::int64_t> right = left;
        right.end()[-2] = std::exchange(right.back(), 1 + (random() % 4));
        std::mt19937 again = random;
        const Tensor a = strided_at_random(random, left, here);
        const Tensor expected = matmul(a, strided_at_random(random, right, here));
        const Tensor result = full(expected.sizes(), -1, dtype).to(gpu);
        multiply(queue.driver(),
                 {frontend::array_of(strided_at_random(again, left, there)),
                  frontend::array_of(strided_at_random(again, right, there)),
                  static_cast<std::byte*>(result.data()),
                  dtype,
                  {workspace.get(), runtime::gpu::library_workspace_bytes}},
                 pack, queue.stream());
        check_same(result, expected);
      }
    }
  }
}

TEST_CASE("a compiled matmul packs what BLAS cannot address") {
  const Device gpu = test_gpu();
  const auto body = [](const Tensor& x) {
    return matmul(expand(narrow(x, 0, 0, 1), {4, 3}), transpose(x, 0, 1));
  };
  const Tensor x = counting({2, 3});
  check_on(gpu, compile(body)(x.to(gpu)), body(x));
}

}  // namespace
}  // namespace frit::testing
