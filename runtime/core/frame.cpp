#include "runtime/core/frame.h"

#include <algorithm>

#include "ir/base/fail.h"
#include "ir/sizes/bound_symbols.h"
#include "runtime/core/allocator.h"
#include "runtime/core/workspace.h"

namespace frit::runtime {
namespace {

void replace_first(std::string& text, std::string_view field, std::int64_t value) {
  if (const std::size_t place = text.find(field); place != std::string::npos) {
    text.replace(place, field.size(), std::to_string(value));
  }
}

std::int64_t sum_of_bytes(std::int64_t left, std::int64_t right) {
  std::int64_t sum = 0;
  if (__builtin_add_overflow(left, right, &sum)) {
    throw Error(Error::Kind::resource, "the temporaries are too large: their size overflows");
  }
  return sum;
}

}  // namespace

Array Memory::allocate_array(DType dtype, Extents sizes, Extents strides) const {
  return Array::allocate(dtype, std::move(sizes), std::move(strides));
}

std::shared_ptr<std::byte> Memory::allocate_bytes(std::size_t bytes) const {
  return allocate_temporary(bytes);
}

std::int64_t Memory::alignment() const {
  return allocation_alignment;
}

std::int64_t Memory::padded(std::int64_t bytes) const {
  const std::int64_t spare = alignment() - 1;
  return sum_of_bytes(std::max<std::int64_t>(bytes, 0), spare) & ~spare;
}

Frame::Frame(const ir::Program& program, std::span<const Array* const> inputs,
             std::span<const std::int64_t> symbols, const Memory& memory)
    : program_(program), inputs_(inputs), symbols_(symbols) {
  if (!program.bound_symbols.empty() || program.symbols_with_counters > 0) {
    own_symbols_.resize(std::max<std::size_t>(symbols.size(), program.symbols_with_counters));
    std::ranges::copy(symbols, own_symbols_.begin());
    symbols_ = own_symbols_;
  }
  destinations_.resize(program.boundary.destinations.size());
  slots_.resize(program.slots.size());
  allocate(std::nullopt, arena_, memory);
}

void Frame::allocate(std::optional<int> symbol, Arena& arena, const Memory& memory) {
  const std::vector<int>& bound = program_.bound_symbols;
  for (std::size_t index = 0; index < destinations_.size(); ++index) {
    const auto& [type, input] = program_.boundary.destinations[index];
    if (!input &&
        (bound.empty() || ir::last_needed(ir::joined(type.sizes, type.strides), bound) == symbol)) {
      destinations_[index] =
          memory.allocate_array(type.dtype, values_of(type.sizes), values_of(type.strides));
    }
  }
  if (slots_.empty()) {
    return;
  }
  std::int64_t bytes = 0;
  detail::SmallVector<std::pair<std::size_t, std::int64_t>, 16> starts;
  for (std::size_t index = 0; index < slots_.size(); ++index) {
    const ir::Slot& slot = program_.slots[index];
    if (!bound.empty() && ir::last_needed({&slot.bytes, 1}, bound) != symbol) {
      continue;
    }
    starts.push_back({index, bytes});
    // A branch may test a size that is not known yet.
    if (slot.only_if.empty() || !bound.empty() || slot.is_needed(symbols_)) {
      bytes = sum_of_bytes(bytes, memory.padded(value_of(slot.bytes)));
    }
  }
  if (bytes > arena.bytes) {
    arena = {memory.allocate_bytes(bytes), bytes};
  }
  for (const auto& [index, start] : starts) {
    slots_[index] = arena.memory.get() + start;
  }
}

void Frame::bind(const ir::BindSize& step, std::int64_t value, const Memory& memory) {
  if (value < 0) {
    fail(Error::Kind::shape, "a size cannot be negative, got {}", value);
  }
  own_symbols_[step.symbol] = value;
  for (const ir::Guard& guard : step.guards) {
    if (!guard.holds(symbols_)) {
      refuse(step, guard);
    }
  }
  later_arenas_.resize(symbols_.size());
  allocate(step.symbol, later_arenas_[step.symbol], memory);
}

void Frame::refuse(const ir::BindSize& step, const ir::Guard& guard) const {
  const std::string message =
      fmt::format("the guard {} failed; s{} is a size that depends on data, now {}",
                  to_string(guard), step.symbol, symbols_[step.symbol]);
  if (std::ranges::count(program_.steps, &step, ir::size_binding_in) > 0) {
    throw SizeGuardError(message);
  }
  fail(Error::Kind::shape,
       "{}. Either an op cannot take that size, or a loop or a branch has an `if` on it, which "
       "must come out the same way each time; use cond for that",
       message);
}

Extents Frame::values_of(const ir::Shape& shape) const {
  Extents values(shape.size());
  std::ranges::transform(shape, values.begin(),
                         [this](const ir::SymInt& each) { return value_of(each); });
  return values;
}

Results Frame::results(std::span<const Array* const> inputs) const {
  Results results;
  results.reserve(program_.boundary.results.size());
  for (const ir::Returned& returned : program_.boundary.results) {
    const ir::TensorType& type = returned.type;
    const bool is_input = returned.base == ir::Returned::Base::input;
    const Array& base = is_input ? *inputs[returned.index] : destinations_[returned.index];
    const auto element_bytes = static_cast<std::int64_t>(size_of(type.dtype));
    results.push_back({.dtype = type.dtype,
                       .sizes = values_of(type.sizes),
                       .strides = values_of(type.strides),
                       .data = base.data + (value_of(type.offset) * element_bytes),
                       .owner = base.owner,
                       .is_number = type.is_number,
                       .read_only = base.read_only,
                       .names = type.names,
                       .device = base.device});
  }
  return results;
}

ir::Failure Frame::resolved(const ir::Failure& failure) const {
  ir::Failure copy = failure;
  if (copy.limit) {
    copy.limit = value_of(*copy.limit);
  }
  return copy;
}

Error error_of(const ir::Failure& failure, std::int64_t value) {
  std::string message = failure.message;
  replace_first(message, "{value}", value);
  if (failure.limit) {
    replace_first(message, "{limit}", failure.limit->constant());
  }
  return {failure.limit ? Error::Kind::index : Error::Kind::arithmetic, message};
}

}  // namespace frit::runtime
