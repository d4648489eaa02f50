#include <dlpack/dlpack.h>
#include <frit/frit.h>

#include <array>
#include <complex>

#include "support/tensors.h"

namespace frit::testing {
namespace {

using Kind = Error::Kind;

TEST_CASE("sizes and scalars behave as numbers") {
  const Size seven = 7;
  CHECK(seven + 1 == 8);
  CHECK(2 * seven - seven == seven);
  for (const int dividend : {7, -7, 0}) {
    for (const int divisor : {2, -2}) {
      CHECK(Size(dividend) / divisor == dividend / divisor);
      CHECK(Size(dividend) % divisor == dividend % divisor);
    }
  }
  const double half = seven * 0.5;
  CHECK(half == 3.5);
  CHECK(Scalar(1) / 2 == 0.5);
  CHECK((Scalar(true) + seven).kind() == Scalar::Kind::integer);
  CHECK(std::signbit((-Scalar(0.0)).to_double()));
  CHECK(printed(Sizes{seven, seven + 1, 12}) == "[7, 8, 12]");
  check_error(Kind::arithmetic, "divided by zero", [&] { return seven / 0; });
  check_error(Kind::argument, "expected an integer", [] { return Scalar(1.5).to_size(); });
}

TEST_CASE("a tensor holds the values that it was made from") {
  const Tensor x = tensor({1, 2, 3, 4, 5, 6}, {2, 3});
  CHECK(x.dtype() == DType::i32);
  CHECK(x.size(-1) == 3);
  CHECK(x.numel() == 6);
  CHECK(x.strides() == Sizes{3, 1});
  CHECK(x.is_contiguous());
  CHECK_FALSE(t(x).is_contiguous());
  CHECK(t(x).to_vector<int>() == std::vector{1, 4, 2, 5, 3, 6});
  CHECK(tensor({true, false}).to_vector<bool>() == std::vector{true, false});
  CHECK(tensor({INT64_MAX}).item<std::int64_t>() == INT64_MAX);
  CHECK(tensor({std::complex(1.0F, 2.0F)}).item<std::complex<double>>().imag() == 2);

  check_error(Kind::shape, "hold 4 elements, got 3", [] { return tensor({1, 2, 3}, {2, 2}); });
  check_error(Kind::shape, "exactly one element", [&] { return x.item(); });
  check_error(Kind::index, "axis 2", [&] { return x.size(2); });
  check_error(Kind::dtype, "f32", [&] { return x.data<float>(); });
  check_error(Kind::argument, "undefined", [] { return Tensor().rank(); });
  check_error(Kind::argument, "add: got an undefined", [&] { return x + Tensor(); });
  check_error(Kind::argument, "meta tensor", [] { return Tensor::meta({2}) + 1; });
  check_error(Kind::shape, "negative", [] { return Tensor::meta({-2}); });
}

TEST_CASE("a tensor prints its type and values") {
  CHECK(printed(counting({2, 2}, DType::f32, 0.5)) == "f32[2, 2]\n[[0.5, 1.5],\n [2.5, 3.5]]");
  CHECK(printed(tensor({true}, {})) == "bool[] true");
  CHECK(printed(zeros({0, 3})) == "f32[0, 3] []");
  CHECK(printed(arange(2000)) == "i64[2000] [0, 1, 2, ..., 1997, 1998, 1999]");
}

TEST_CASE("wrapped memory is shared, and released with its last view") {
  std::array<float, 4> memory = {1, 2, 3, 4};
  int releases = 0;
  Tensor view;
  {
    const Tensor reversed =
        Tensor::wrap(&memory[3], {4}, {.strides = {-1}, .deleter = [&] { ++releases; }});
    check_values(reversed, {4}, {4, 3, 2, 1});
    view = select(reversed, 0, 1);
  }
  view += 10;
  CHECK(memory[2] == 13);
  CHECK(releases == 0);
  view = {};
  CHECK(releases == 1);

  check_error(Kind::shape, "2 strides for 1 sizes", [&] {
    return Tensor::wrap(memory.data(), {4}, {.strides = {1, 1}, .deleter = [&] { ++releases; }});
  });
  CHECK(releases == 2);
  check_error(Kind::argument, "null", [] { return Tensor::wrap(nullptr, DType::f32, {1}); });
}

TEST_CASE("read-only memory is never written") {
  const std::array<float, 2> memory = {1, 2};
  const Tensor x = Tensor::wrap(memory.data(), {2});
  check_values(x + 1, {2}, {2, 3});
  check_error(Kind::argument, "read-only", [&] { return select(x, 0, 0) += 1; });
  check_error(Kind::argument, "read-only", [&] { return x.data<float>(); });
  check_error(Kind::argument, "read-only", [&] { return x.to_dlpack(); });
}

TEST_CASE("DLPack carries dtype, layout and ownership") {
  for (int number = 0; number <= static_cast<int>(DType::c128); ++number) {
    const Tensor x = t(counting({2, 3}, static_cast<DType>(number)));
    const Tensor back = Tensor::from_dlpack(x.to_dlpack());
    CHECK(back.data() == x.data());
    CHECK(back.strides() == x.strides());
    check_same(back, x);
  }

  std::array<float, 3> memory = {1, 2, 3};
  std::int64_t length = 2;
  int releases = 0;
  DLManagedTensor managed{
      {memory.data(), {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &length, nullptr, sizeof(float)},
      &releases,
      [](DLManagedTensor* self) { ++*static_cast<int*>(self->manager_ctx); }};
  check_values(Tensor::from_dlpack(&managed), {2}, {2, 3});
  managed.dl_tensor.dtype.lanes = 4;
  check_error(Kind::dtype, "4 lanes", [&] { return Tensor::from_dlpack(&managed); });
  managed.dl_tensor.device.device_type = kDLVulkan;
  check_error(Kind::unsupported, "only CPU", [&] { return Tensor::from_dlpack(&managed); });
  CHECK(releases == 3);
}

TEST_CASE("tensor: to({}) means the CPU, and keeps the dtype") {
  const Tensor x = tensor({2.5F});
  CHECK_EQ(x.to({}).item(), 2.5);
  CHECK_EQ(x.to(DType::i32).item(), 2);
}

}  // namespace
}  // namespace frit::testing
