#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/program/program.h"
#include "runtime/core/array.h"

namespace frit::runtime {

using Results = detail::SmallVector<Array, 4>;

/// Where a call's memory comes from. This one gives the CPU's.
class Memory {
 public:
  Memory() = default;
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  virtual ~Memory() = default;

  [[nodiscard]] virtual Array allocate_array(DType dtype, Extents sizes, Extents strides) const;
  [[nodiscard]] virtual std::shared_ptr<std::byte> allocate_bytes(std::size_t bytes) const;
  [[nodiscard]] virtual std::int64_t alignment() const;

  /// Rounds up to the alignment. Raises on overflow.
  [[nodiscard]] std::int64_t padded(std::int64_t bytes) const;
};

/// Raised when a size that depends on data fails a guard, outside any loop or branch. The program's
/// later steps have not run.
class SizeGuardError : public Error {
 public:
  explicit SizeGuardError(const std::string& message) : Error(Kind::shape, message) {}
};

/// The sizes and buffers of one call of a program, on any device.
class Frame {
 public:
  /// Allocates the destinations and the arena, but for what has a size that depends on data.
  Frame(const ir::Program& program, std::span<const Array* const> inputs,
        std::span<const std::int64_t> symbols, const Memory& memory);

  /// Performs the step, given the value of its operand.
  void bind(const ir::BindSize& step, std::int64_t value, const Memory& memory);
  /// With the values that steps have bound so far.
  [[nodiscard]] std::span<const std::int64_t> symbols() const { return symbols_; }

  [[nodiscard]] std::int64_t value_of(const ir::SymInt& value) const {
    return value.is_constant() ? value.constant() : ir::evaluate(value, symbols_);
  }
  [[nodiscard]] Extents values_of(const ir::Shape& shape) const;
  [[nodiscard]] const ir::Steps& branch_of(const ir::If& choice) const {
    return choice.taken(symbols_);
  }

  std::int64_t& counter_of(const ir::While& loop) { return own_symbols_[loop.counter]; }

  [[nodiscard]] std::byte* address_of(ir::BufferId id) const {
    const ir::Buffer& buffer = program_.buffers[id];
    if (buffer.kind == ir::Buffer::Kind::temporary) {
      return slots_[buffer.index] + value_of(buffer.origin);
    }
    const bool is_input = buffer.kind == ir::Buffer::Kind::input;
    return (is_input ? *inputs_[buffer.index] : destinations_[buffer.index]).data +
           value_of(buffer.origin);
  }
  /// The element whose indices are all zero.
  [[nodiscard]] std::byte* address_of(const ir::Strided& tensor, DType dtype) const {
    return address_of(tensor.buffer) +
           (value_of(tensor.offset) * static_cast<std::int64_t>(size_of(dtype)));
  }

  /// Those that overwrite an input have no memory.
  [[nodiscard]] std::span<const Array> destinations() const { return destinations_; }
  [[nodiscard]] std::byte* arena() const { return arena_.memory.get(); }

  /// Views of the destinations and of `inputs`, for which the frame's own may be copies.
  [[nodiscard]] Results results(std::span<const Array* const> inputs) const;

  /// The same, with a constant for its limit.
  [[nodiscard]] ir::Failure resolved(const ir::Failure& failure) const;

 private:
  struct Arena {
    std::shared_ptr<std::byte> memory;
    std::int64_t bytes = -1;
  };

  /// Allocates what can be sized once this symbol is bound or, with none, from the start. The arena
  /// keeps its memory if that is large enough, as it mostly is in a loop.
  void allocate(std::optional<int> symbol, Arena& arena, const Memory& memory);
  [[noreturn]] void refuse(const ir::BindSize& step, const ir::Guard& guard) const;

  const ir::Program& program_;
  std::span<const Array* const> inputs_;
  std::span<const std::int64_t> symbols_;
  detail::SmallVector<Array, 4> destinations_;
  detail::SmallVector<std::byte*, 16> slots_;
  Arena arena_;
  /// What `symbols_` views, if the program binds sizes or has loops.
  detail::SmallVector<std::int64_t, 8> own_symbols_;
  /// By the number of the symbol that each waits for.
  std::vector<Arena> later_arenas_;
};

/// The error of a check that met `value`. The failure's limit is a constant.
Error error_of(const ir::Failure& failure, std::int64_t value);

}  // namespace frit::runtime
