#pragma once

#include <optional>

#include "codegen/cpu/emit/values.h"

namespace frit::codegen::cpu {

/// Emits one accumulator of a reduction or a scan: its start, its steps and its result.
///
/// If it starts inside a vector loop, each lane reduces separately. If it starts outside, the lanes
/// of the vector loops that feed it hold partial results, which `finish` combines. A scan and a
/// product of floats instead take each vector into one running value.
class AccumulatorEmitter {
 public:
  /// `positions` is the dtype in which an arg-reduction keeps its index.
  AccumulatorEmitter(Builder& builder, ValueEmitter& values, const ir::Accumulator& accumulator,
                     DType positions);

  void add(const ir::Accumulate& step);
  /// Makes the result readable by later expressions.
  void finish();

 private:
  /// The value so far and, for an arg-reduction, where it was found.
  struct State {
    llvm::Value* value = nullptr;
    llvm::Value* position = nullptr;
  };

  [[nodiscard]] llvm::Value* identity(DType dtype, int lanes) const;
  llvm::Value* beats(llvm::Value* value, llvm::Value* best);
  State join(State first, State second);
  State load(std::size_t part);
  void save(std::size_t part, State state);
  llvm::Value* scan_lanes(llvm::Value* values, DType dtype);
  void multiply_lanes(llvm::ArrayRef<llvm::Value*> vectors);
  llvm::Value* in_own_order(llvm::Value* term);
  llvm::Value* continued(llvm::Value* earlier, llvm::Value* later, DType dtype);

  Builder& builder_;
  ValueEmitter& values_;
  ir::Accumulator accumulator_;
  DType positions_;
  bool is_per_lane_;
  int lanes_;
  /// Unset until a sum has its first term.
  std::optional<bool> is_exchanged_;
  /// Stack slots, which become registers.
  llvm::SmallVector<State, 4> slots_;
};

}  // namespace frit::codegen::cpu
