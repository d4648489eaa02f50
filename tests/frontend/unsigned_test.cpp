// The C++ side of the unsigned dtypes. Their ops are checked against NumPy in tests/python.

#include <frit/frit.h>

#include <array>

#include "frontend/tensor/dlpack.h"
#include "ir/base/dtypes.h"
#include "support/tensors.h"

namespace frit::testing {
namespace {

static_assert(dtype_of<std::uint8_t> == DType::u8 && dtype_of<std::uint16_t> == DType::u16);
static_assert(dtype_of<std::uint32_t> == DType::u32 && dtype_of<std::uint64_t> == DType::u64);

TEST_CASE("u64 above 2^63 is wrapped, read and printed whole") {
  std::array<std::uint64_t, 2> memory = {UINT64_MAX - 1, 3};
  const Tensor x = Tensor::wrap(memory.data(), {2});
  CHECK_EQ(max(x).item<std::uint64_t>(), UINT64_MAX - 1);
  CHECK_EQ(max(x).item(), 0x1p64);
  CHECK_EQ(printed(x), "u64[2] [18446744073709551614, 3]");
  CHECK((x + 2).to_vector<std::uint64_t>() == std::vector<std::uint64_t>{0, 5});
  check_compiled([](const Tensor& a) { return a * 0x9E3779B97F4A7C15ULL >> 60; }, x);
}

TEST_CASE("promotion is symmetric, and loses no integer") {
  for (std::size_t first = 0; first < ir::dtype_count; ++first) {
    for (std::size_t second = 0; second < ir::dtype_count; ++second) {
      const auto left = static_cast<DType>(first);
      const auto right = static_cast<DType>(second);
      if (left == DType::u64 && ir::is_integer(right) && ir::is_signed(right)) {
        check_error(Error::Kind::dtype, "holds both", [&] { return ir::promote(left, right); });
      } else if (right != DType::u64) {
        const DType both = ir::promote(left, right);
        CHECK_EQ(both, ir::promote(right, left));
        const Tensor ends = tensor<std::int64_t>({-1, INT8_MIN, INT32_MIN}).to(left);
        if (ir::is_integer(both)) {
          CHECK(ends.to(both).to_vector() == ends.to_vector());
        }
      }
    }
  }
}

TEST_CASE("DLPack 1 carries every dtype, and whether a tensor is read-only") {
  for (std::size_t number = 0; number < ir::dtype_count; ++number) {
    const Tensor x = t(counting({2, 3}, static_cast<DType>(number)));
    const Tensor back = Tensor::from_dlpack_versioned(x.to_dlpack_versioned());
    CHECK(back.data() == x.data());
    CHECK(back.strides() == x.strides());
    check_same(fill_(back, 1), ones_like(x));
  }

  const std::array<float, 2> memory = {1, 2};
  int releases = 0;
  const auto exported = [&] {
    return Tensor::wrap(memory.data(), {2}, {.deleter = [&] { ++releases; }}).to_dlpack_versioned();
  };
  check_error(Error::Kind::argument, "read-only",
              [&] { return fill_(Tensor::from_dlpack_versioned(exported()), 0); });
  DLManagedTensorVersioned* const future = exported();
  future->version.major = 2;
  check_error(Error::Kind::unsupported, "got version 2",
              [&] { return Tensor::from_dlpack_versioned(future); });
  CHECK(releases == 2);
}

}  // namespace
}  // namespace frit::testing
