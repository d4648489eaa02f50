#include "frontend/compile/inputs.h"

#include <algorithm>
#include <cstring>

#include "frontend/dispatch/access.h"
#include "frontend/dispatch/generator.h"
#include "runtime/core/allocator.h"

namespace frit::frontend {
namespace {

using Kind = InputSource::Kind;

constexpr std::size_t number_bytes = 8;

bool is_number(const InputSource& source) {
  return source.kind == Kind::float_argument || source.kind == Kind::random_key;
}

/// Allocates the arrays for all of a call's numbers in one block of memory.
std::unique_ptr<NumberArrays> make_numbers(std::span<const InputSource> sources) {
  const auto count = static_cast<std::size_t>(std::ranges::count_if(sources, is_number));
  const auto memory = runtime::allocate(count * number_bytes);
  auto numbers = std::make_unique<NumberArrays>();
  numbers->reserve(count);
  for (const InputSource& source : sources) {
    if (is_number(source)) {
      numbers->push_back({.dtype = source.kind == Kind::random_key ? DType::i64 : DType::f64,
                          .data = memory.get() + (numbers->size() * number_bytes),
                          .owner = memory,
                          .is_number = true});
    }
  }
  return numbers;
}

}  // namespace

Inputs::Inputs(std::span<const InputSource> sources, const detail::Leaves& arguments,
               SpareNumbers& spare)
    : spare_(spare) {
  std::size_t next_number = 0;
  const auto add_number = [&](const auto value) {
    static_assert(sizeof(value) == number_bytes);
    if (numbers_ == nullptr) {
      std::unique_ptr<NumberArrays> kept = spare.exchange(nullptr);
      numbers_ = kept != nullptr ? std::move(kept) : make_numbers(sources);
    }
    const runtime::Array& number = (*numbers_)[next_number++];
    std::memcpy(number.data, &value, number_bytes);
    arrays.push_back(&number);
  };
  arrays.reserve(sources.size());
  for (const InputSource& source : sources) {
    switch (source.kind) {
      case Kind::tensor_argument:
        arrays.push_back(&array_of(arguments.tensors[source.argument]));
        break;
      case Kind::captured:
        arrays.push_back(&array_of(source.captured));
        break;
      case Kind::float_argument:
        add_number(detail::Access::real(arguments.scalars[source.argument]));
        break;
      case Kind::random_key:
        add_number(next_key(source.stream));
        break;
    }
  }
}

Inputs::~Inputs() {
  // A report may have kept a copy of one of them, whose value must then stay as it is.
  if (numbers_ != nullptr && numbers_->front().owner.use_count() == std::ssize(*numbers_)) {
    spare_.exchange(std::move(numbers_));
  }
}

}  // namespace frit::frontend
