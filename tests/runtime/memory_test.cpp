#include <doctest/doctest.h>

#include <chrono>
#include <cstdint>
#include <cstring>
#include <random>
#include <set>
#include <thread>

#include "runtime/core/allocator.h"
#include "runtime/core/array.h"
#include "support/tensors.h"

namespace frit::runtime {
namespace {

using testing::check_error;

/// The address of every byte of every element, with repeats.
std::multiset<std::byte*> bytes_of(const Array& array) {
  std::multiset<std::byte*> bytes;
  const auto width = static_cast<std::int64_t>(size_of(array.dtype));
  for (std::int64_t position = 0; position < array.numel(); ++position) {
    std::byte* element = array.data;
    for (std::int64_t axis = 0, rest = position; axis < array.rank(); ++axis) {
      element += rest % array.sizes[axis] * array.strides[axis] * width;
      rest /= array.sizes[axis];
    }
    for (std::int64_t byte = 0; byte < width; ++byte) {
      bytes.insert(element + byte);
    }
  }
  return bytes;
}

/// AddressSanitizer's build has no cache of freed memory.
const bool is_sanitized = is_allocator_replaced();

TEST_CASE("allocations are aligned") {
  for (const std::size_t bytes : {0, 1, 100, 20'000, 3'000'000}) {
    const auto memory = allocate(bytes);
    REQUIRE(memory.get() != nullptr);
    CHECK(reinterpret_cast<std::uintptr_t>(memory.get()) % allocation_alignment == 0);
    std::memset(memory.get(), 1, bytes);
  }
}

TEST_CASE("freed memory serves blocks of other sizes" * doctest::skip(is_sanitized)) {
  release_cached_memory();
  allocate(12'000'000);
  const std::size_t kept = cached_bytes();
  CHECK(kept >= 12'000'000);
  {
    const std::array parts = {allocate(5'000'000), allocate(20'000), allocate(6'000'000)};
    CHECK(cached_bytes() <= kept - 11'020'000);
  }
  CHECK(cached_bytes() == kept);
  const auto whole = allocate(11'900'000);
  CHECK(cached_bytes() <= kept - 11'900'000);
}

TEST_CASE("growing blocks leave no trail of freed memory" * doctest::skip(is_sanitized)) {
  release_cached_memory();
  constexpr std::size_t largest = 200'000'000;
  for (std::size_t bytes = largest / 20; bytes <= largest; bytes += largest / 20) {
    allocate(bytes);
  }
  CHECK(cached_bytes() < largest * 5 / 4);
}

TEST_CASE("memory that goes unused is given back" * doctest::skip(is_sanitized)) {
  allocate(100'000'000);
  CHECK(cached_bytes() >= 100'000'000);
  for (int wait = 0; wait < 600 && cached_bytes() > 4'000'000; ++wait) {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  CHECK(cached_bytes() <= 4'000'000);
}

TEST_CASE("the cache of freed memory is bounded" * doctest::skip(is_sanitized)) {
  {
    const std::array blocks = {allocate(max_cached_bytes / 2), allocate(max_cached_bytes / 2),
                               allocate(max_cached_bytes / 4)};
  }
  CHECK(cached_bytes() > 0);
  CHECK(cached_bytes() <= max_cached_bytes);
  release_cached_memory();
  CHECK(cached_bytes() == 0);
}

TEST_CASE("threads never get the same block at once") {
  std::array<int, 4> clashes{};
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int id = 0; id < 4; ++id) {
    threads.emplace_back([id, &clashes] {
      for (int round = 0; round < 500; ++round) {
        const auto memory = allocate(50'000);
        *memory = std::byte(id);
        std::this_thread::yield();
        clashes.at(id) += *memory == std::byte(id) ? 0 : 1;
      }
    });
  }
  threads.clear();
  CHECK(clashes == std::array<int, 4>{});
}

TEST_CASE("impossible allocations raise") {
  constexpr std::int64_t huge = std::int64_t{1} << 40;
  check_error(Error::Kind::resource, "out of memory", [] { return allocate(SIZE_MAX); });
  check_error(Error::Kind::resource, "out of memory", [] { return allocate(huge << 14); });
  check_error(Error::Kind::resource, "overflows",
              [] { return Array::allocate(DType::f32, {huge, huge}, {huge, 1}); });
  CHECK(Array::allocate(DType::f32, {huge, huge, 0}, {huge, 1, 1}).numel() == 0);
}

TEST_CASE("interleaved slices are seen to be disjoint") {
  const Array base = Array::allocate(DType::f32, {4, 10}, {10, 1});
  const auto columns = [&](std::int64_t start, std::int64_t count, std::int64_t step) {
    return base.view({DType::f32, {4, count}, {10, step}, start});
  };
  CHECK_FALSE(may_overlap(columns(0, 3, 1), columns(3, 7, 1)));
  CHECK_FALSE(may_overlap(columns(9, 7, -1), columns(0, 3, 1)));
  CHECK_FALSE(may_overlap(columns(0, 5, 2), columns(1, 5, 2)));
  CHECK_FALSE(may_overlap(base, columns(2, 0, 1)));
  CHECK(may_overlap(columns(0, 4, 1), columns(3, 7, 1)));
  CHECK_FALSE(may_overlap_itself(columns(9, 5, -2)));
}

TEST_CASE("overlap is never missed") {
  const auto memory = allocate(4096);
  std::mt19937 random(1);
  const auto between = [&](int low, int high) { return low + int(random() % (high - low + 1)); };
  const auto random_array = [&] {
    Array array{between(0, 1) == 0 ? DType::u8 : DType::i16};
    for (int axis = between(0, 3); axis > 0; --axis) {
      array.sizes.push_back(between(1, 3));
      array.strides.push_back(between(-12, 12));
    }
    array.data = memory.get() + 2048 + between(-10, 10);
    return array;
  };
  int missed = 0;
  for (int round = 0; round < 5000; ++round) {
    const Array left = random_array();
    const Array right = random_array();
    const auto left_bytes = bytes_of(left);
    const auto right_bytes = bytes_of(right);
    for (std::byte* byte : left_bytes) {
      missed += right_bytes.contains(byte) && !may_overlap(left, right) ? 1 : 0;
      missed += left_bytes.count(byte) > 1 && !may_overlap_itself(left) ? 1 : 0;
    }
  }
  CHECK(missed == 0);
}

}  // namespace
}  // namespace frit::runtime
