#include "ir/program/verify.h"

#include <algorithm>
#include <utility>

#include "ir/base/fail.h"

namespace frit::ir {
namespace {

/// What a kernel expects of each launch.
struct Signature {
  /// For each buffer, whether the kernel stores to it.
  std::vector<bool> is_stored;
  std::size_t symbols = 0;
  std::size_t checks = 0;
};

Signature verified(const LoopNest& nest) {
  Signature signature;
  ScopeChecker checker([&](const ExprNode& element, bool is_store) {
    if (element.slot < shared_buffer) {
      std::vector<bool>& is_stored = signature.is_stored;
      is_stored.resize(std::max<std::size_t>(is_stored.size(), element.slot + 1));
      is_stored[element.slot] = is_stored[element.slot] || is_store;
    }
  });
  checker.within(nest.parallel, [&] { checker.check(nest.body); });
  signature.symbols = checker.symbol_count();
  signature.checks = checker.check_count();
  return signature;
}

class ProgramVerifier {
 public:
  explicit ProgramVerifier(const Program& program)
      : program_(program), is_written_input_(program.boundary.inputs.size()) {
    for (const Destination& destination : program.boundary.destinations) {
      if (destination.input) {
        is_written_input_.at(*destination.input) = true;
      }
    }
    for (const auto& nest : program.kernels) {
      signatures_.push_back(verified(*nest));
    }
  }

  void check(const Steps& steps) const {
    const LibraryCall* previous = nullptr;
    for (const Step& step : steps) {
      ensure(!joins_previous(step) || (previous != nullptr && previous->matmul() != nullptr),
             "a matmul joins only another matmul");
      std::visit([this](const auto& kind) { check_step(kind); }, step.kind());
      previous = std::get_if<LibraryCall>(&step);
    }
  }

 private:
  void check_buffer(BufferId id, bool is_stored) const {
    ensure(id < program_.buffers.size(), "a step's buffer exists");
    const Buffer& buffer = program_.buffers[id];
    switch (buffer.kind) {
      case Buffer::Kind::input:
        ensure(buffer.index < is_written_input_.size(), "a buffer's input exists");
        ensure(!is_stored || is_written_input_[buffer.index], "only written inputs are stored to");
        return;
      case Buffer::Kind::destination:
        ensure(buffer.index < program_.boundary.destinations.size() &&
                   !program_.boundary.destinations[buffer.index].input,
               "a buffer's destination has memory");
        return;
      case Buffer::Kind::temporary:
        ensure(buffer.index < program_.slots.size(), "a temporary's slot exists");
        return;
    }
  }

  /// `tile` is the argument for which a matmul passes memory of its own, if there is one.
  void check_step(const Launch& launch, std::optional<std::size_t> tile = {}) const {
    ensure(launch.kernel < signatures_.size(), "a launch's kernel exists");
    const Signature& signature = signatures_[launch.kernel];
    ensure(launch.buffers.size() >= signature.is_stored.size() &&
               launch.sizes.size() >= signature.symbols &&
               launch.failures.size() >= signature.checks,
           "a launch gives its kernel every buffer, size and failure");
    for (std::size_t slot = 0; slot < launch.buffers.size(); ++slot) {
      check_buffer(launch.buffers[slot],
                   slot != tile && slot < signature.is_stored.size() && signature.is_stored[slot]);
    }
  }

  void check_step(const LibraryCall& call) const {
    for (const Strided& operand : call.operands) {
      check_buffer(operand.buffer, false);
    }
    for (const BufferId buffer : call.writes()) {
      check_buffer(buffer, true);
    }
    const Matmul* matmul = call.matmul();
    if (matmul != nullptr && matmul->prologue) {
      check_step(matmul->prologue->launch, matmul->prologue->tile);
    }
    if (matmul != nullptr && matmul->epilogue) {
      check_step(matmul->epilogue->launch, matmul->epilogue->tile);
    }
    if (const auto* attention = std::get_if<Attention>(&call.work);
        attention != nullptr && attention->score_kernel) {
      check_step(attention->score_kernel->launch, attention->score_kernel->tile);
    }
  }

  void check_step(const If& choice) const {
    if (choice.flag) {
      check_buffer(*choice.flag, false);
    }
    check(choice.if_true);
    check(choice.if_false);
  }

  void check_step(const While& loop) const {
    ensure(loop.counter < program_.symbols_with_counters, "a loop's counter is a symbol");
    if (!loop.count) {
      check_buffer(loop.flag, true);
    }
    check(loop.body);
  }

  const Program& program_;
  std::vector<bool> is_written_input_;
  std::vector<Signature> signatures_;
};

}  // namespace

void ScopeChecker::bind(std::span<const SymInt> axes) {
  for (const SymInt& axis : axes) {
    const Atom* atom = axis.as_atom();
    ensure(atom != nullptr && atom->kind == Atom::Kind::axis, "a loop runs over an axis");
    ensure(std::ranges::count(axes_, atom->id) == 0, "nested loops have different axes");
    axes_.push_back(atom->id);
  }
  for (const SymInt& axis : axes) {
    check(extent_of(axis));
  }
}

void ScopeChecker::unbind(std::size_t count) {
  axes_.resize(axes_.size() - count);
  epoch_ += count > 0 ? 1 : 0;
}

void ScopeChecker::forget_accumulators() {
  accumulators_.clear();
  ++epoch_;
}

void ScopeChecker::check(const SymInt& index) {
  for (const Term& term : index.terms()) {
    for (const auto& atom : term.factors) {
      if (atom->kind == Atom::Kind::symbol) {
        symbol_count_ = std::max(symbol_count_, static_cast<std::size_t>(atom->id) + 1);
      } else if (atom->kind == Atom::Kind::axis) {
        ensure(std::ranges::count(axes_, atom->id) > 0, "an axis is used only inside its loop");
      } else if (!atom->is_variable()) {
        check(atom->left);
        check(atom->right);
      }
    }
  }
}

void ScopeChecker::check(Expr value) {
  if (!value) {
    return;
  }
  passed_.resize(std::max(passed_.size(), value->pool->size()));
  pending_.assign(1, value);
  while (!pending_.empty()) {
    const ExprNode& node = *pending_.back();
    pending_.pop_back();
    if (std::exchange(passed_[node.id], epoch_) == epoch_) {
      continue;
    }
    check(node.index);
    if (node.kind == ExprNode::Kind::load) {
      on_access_(node, false);
    } else if (node.kind == ExprNode::Kind::accumulator) {
      ensure(accumulators_.contains(node.slot), "an accumulator is started before it is used");
    } else if (node.kind == ExprNode::Kind::check) {
      check_count_ = std::max<std::size_t>(check_count_, node.slot + 1);
    }
    pending_.insert(pending_.end(), node.operands.begin(), node.operands.end());
  }
}

void ScopeChecker::check_store(Expr address) {
  ensure(address && address->kind == ExprNode::Kind::load, "a store's address is an element");
  check(address->index);
  for (const Expr operand : address->operands) {
    check(operand);
  }
  on_access_(*address, true);
}

void ScopeChecker::check_values(const Statement& statement) {
  if (const auto* store = std::get_if<Store>(&statement)) {
    ensure(store->value->dtype == store->address->dtype, "a store's value has its buffer's dtype");
    check(store->value);
  } else if (const auto* evaluate = std::get_if<Evaluate>(&statement)) {
    check(evaluate->value);
  } else if (const auto* prefetch = std::get_if<Prefetch>(&statement)) {
    check(prefetch->address->index);
  } else if (const auto* step = std::get_if<Accumulate>(&statement)) {
    ensure(accumulators_.contains(step->accumulator->slot),
           "an accumulator is started before it is used");
    check(step->value);
    check(step->position);
  } else if (const auto* reduce = std::get_if<Reduce>(&statement)) {
    for (const Accumulator& accumulator : reduce->accumulators) {
      declare(accumulator.id);
    }
    check(reduce->body);
  } else if (const auto* loop = std::get_if<Loop>(&statement)) {
    ensure(loop->lanes >= 1 && loop->unroll >= 1, "a loop advances");
    within({&loop->axis, 1}, [&] { check(loop->body); });
  } else if (const auto* branch = std::get_if<Branch>(&statement)) {
    check(branch->condition);
    check(branch->if_true);
    check(branch->if_false);
  } else if (const auto* search = std::get_if<Search>(&statement)) {
    within({&search->axis, 1}, [&] { check(search->condition); });
    declare(search->count->slot);
  } else if (const auto* assign = std::get_if<Assign>(&statement)) {
    ensure(assign->value->dtype == assign->variable->dtype, "a variable keeps its dtype");
    check(assign->variable);
    check(assign->value);
  } else if (const auto* recurrence = std::get_if<Recurrence>(&statement)) {
    for (const auto& [variable, value] : recurrence->variables) {
      check(value);
      declare(variable->slot);
    }
    check(recurrence->condition);
    within(recurrence->axis ? Shape{*recurrence->axis} : Shape(), [&] { check(recurrence->body); });
  }
}

void ScopeChecker::check(const Block& block) {
  for (const Statement& statement : block) {
    check_values(statement);
  }
  for (const Statement& statement : block) {
    if (const auto* store = std::get_if<Store>(&statement)) {
      check_store(store->address);
    }
  }
}

void verify(const Program& program) {
  ProgramVerifier(program).check(program.steps);
}

}  // namespace frit::ir
