#pragma once

#include <llvm/ADT/DenseMap.h>

#include <optional>
#include <vector>

#include "codegen/cpu/emit/memory.h"
#include "ir/program/loops.h"

namespace frit::codegen::cpu {

/// The value of an expression in one step of a loop: a vector for each part of an unrolled step, or
/// one scalar if it is the same in all lanes.
struct Emitted {
  llvm::SmallVector<llvm::Value*, 4> parts;
  bool varies = false;
};

/// The step of the vector loop that is being emitted.
struct VectorStep {
  ir::SymInt axis;
  int lanes = 1;
  int parts = 1;
  /// The lanes of the last part that are within the loop. It is null if all of them are.
  llvm::Value* tail_mask = nullptr;

  [[nodiscard]] llvm::Value* mask_of(int part) const {
    return part + 1 == parts ? tail_mask : nullptr;
  }
};

/// The parameters of runtime::KernelFunction that expressions use.
struct KernelArguments {
  llvm::Value* buffers;
  llvm::Value* sizes;
  llvm::Value* scratch;
  llvm::Value* fault;
};

/// Emits expressions and indices, each once in a scope. The members for loads and stores are in
/// accesses.cpp, and those for indices in indices.cpp.
class ValueEmitter {
 public:
  /// Forgets, when it ends, whatever was emitted while it lived.
  class Scope {
   public:
    explicit Scope(ValueEmitter& values) : values_(values), mark_(values.known_order_.size()) {}
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    ValueEmitter& values_;
    std::size_t mark_;
  };

  /// The builder must be in the function's entry block.
  ValueEmitter(Builder& builder, const ir::ExprPool& pool, KernelArguments arguments);

  /// In a vector loop, `value` is the index of the first lane.
  void bind_axis(const ir::SymInt& axis, llvm::Value* value) {
    axes_[axis.as_atom()->id] = {value, ++bindings_};
  }
  void bind_accumulator(std::uint32_t accumulator, Emitted value);

  Emitted emit(ir::Expr value);
  /// Whether the lanes of the current step differ in it.
  bool varies(const ir::SymInt& index);
  /// The value in the first lane.
  llvm::Value* scalar_index(const ir::SymInt& index);
  /// The element of the first lane.
  llvm::Value* pointer_to(ir::Expr address);
  /// One part of a value, as a vector if a vector loop is being emitted.
  llvm::Value* part_of(const Emitted& value, int part);
  /// Emits the stores. Strided ones that fill each other's gaps become one interleaved store.
  void store_all(std::vector<const ir::Store*> stores);
  void prefetch(ir::Expr address);

  /// Lets the loads of the block's own statements, which all run if one does, share their vectors.
  void note_loads(const ir::Block& block);

  /// Emits what a loop's own statements would compute afresh in each iteration to no purpose.
  void hoist_out_of(const ir::Block& body, const std::optional<ir::SymInt>& axis);

  /// The step that is being emitted. Outside a vector loop it has one lane.
  VectorStep step;

 private:
  Emitted compute(ir::Expr value);
  Emitted constant(ir::Expr value);
  Emitted applied(ir::Expr value);
  /// Cheaper ways to apply some primitives to vectors. Each gives nothing where it does not serve.
  std::optional<Emitted> joined_halves(ir::Expr value);
  std::optional<Emitted> compared_in_32_bits(ir::Expr value);
  Emitted index_value(ir::Expr value);
  Emitted load(ir::Expr address);
  Emitted rarely(ir::Expr value);
  Emitted checked(ir::Expr value);
  void store(const ir::Store& store);
  /// One for each part of the step.
  llvm::SmallVector<Access, 4> accesses_of(ir::Expr address);
  /// The distance between the lanes of an access, if that is shuffled.
  std::optional<int> shuffled_stride(ir::Expr address);

  /// The index less its constant, as one sum for each loop along which it moves, outermost first.
  llvm::SmallVector<llvm::Value*, 4> addends_by_loop(const ir::SymInt& index);
  /// Greater for what changes in a deeper loop, and 0 for what never does.
  int depth_of(const ir::Atom& atom) const;
  llvm::Value* pointer_to(ir::Expr address, const ir::SymInt& index);
  llvm::Value* vector_index(const ir::SymInt& index, int part);
  /// Whether the index steps from lane to lane by a small constant.
  bool has_close_lanes(const ir::SymInt& index);
  /// For such an index less a scalar, a vector of i32 with the same signs and zeros.
  llvm::Value* saturated_index(const ir::SymInt& index, int part, llvm::Value* less);
  llvm::Value* atom_value(const ir::Atom& atom, std::optional<int> part);
  llvm::Value* buffer(ir::BufferId number);
  llvm::Value* entry_load(llvm::Type* type, llvm::Value* array, std::size_t position);
  void remember(int key, Emitted value);

  Builder& builder_;
  const ir::ExprPool& pool_;
  KernelArguments arguments_;
  llvm::BasicBlock* entry_;
  /// The value of each bound axis, and the number of bindings that had been made with it.
  llvm::DenseMap<int, std::pair<llvm::Value*, int>> axes_;
  int bindings_ = 0;
  llvm::DenseMap<std::pair<llvm::Value*, std::size_t>, llvm::Value*> entry_loads_;
  /// The values that have been emitted, by expression number. The key of accumulator `n` is
  /// -1 - n.
  llvm::DenseMap<int, Emitted> known_;
  std::vector<int> known_order_;
  /// For each strided load, how many elements before and after it the block's other loads of that
  /// buffer read.
  llvm::DenseMap<int, std::pair<std::int64_t, std::int64_t>> reach_;
};

/// Emits `body` under a condition, and leaves the builder after it. `is_rare` moves it out of line.
void emit_if(Builder& builder, llvm::Value* condition, llvm::function_ref<void()> body,
             bool is_rare = false);

/// The conjunction of two masks. Either may be null, which stands for true.
llvm::Value* both(Builder& builder, llvm::Value* first, llvm::Value* second);

/// The expressions that the block's own statements evaluate.
std::vector<ir::Expr> roots_of(const ir::Block& block);

bool fits_32_bits(const ir::SymInt& index);

}  // namespace frit::codegen::cpu
