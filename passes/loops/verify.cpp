#include "passes/loops/verify.h"

#include <algorithm>

#include "ir/base/fail.h"
#include "ir/program/verify.h"

namespace frit::passes {
namespace {

class Verifier {
 public:
  explicit Verifier(const LoopContext& context)
      : storages_(context.storages),
        is_written_(storages_.size()),
        scope_([this](const ir::ExprNode& element, bool is_store) { access(element, is_store); }) {}

  template <class Item>
  void check_all(const std::vector<Item>& items) {
    for (const Item& item : items) {
      std::visit([this](const auto& kind) { check(kind); }, item);
    }
  }

 private:
  void access(ir::BufferId buffer, bool is_store) {
    ensure(buffer < storages_.size(), "a buffer exists");
    const ir::BufferId home = storages_[buffer].home;
    // Lowering drops the stages that would fill an empty buffer.
    ensure(is_store || is_written_[home] || storages_[home].place.kind == ir::Buffer::Kind::input ||
               contains(storages_[buffer].layout.sizes, 0),
           "a buffer is written before it is read");
    is_written_[home] = is_written_[home] || is_store;
  }

  void access(const ir::ExprNode& element, bool is_store) {
    if (element.slot == ir::scratch_buffer) {
      ensure(is_store || has_written_scratch_, "scratch is written before it is read");
      has_written_scratch_ = true;
      return;
    }
    access(element.slot, is_store);
    ensure(element.dtype == storages_[element.slot].layout.dtype,
           "an access has its buffer's dtype");
  }

  void check(const ir::LibraryCall& call) {
    for (const ir::BufferId buffer : call.reads()) {
      access(buffer, false);
    }
    for (const ir::BufferId buffer : call.writes()) {
      access(buffer, true);
    }
  }

  void check(const Stage& stage) {
    const bool accumulates = stage.kind == Stage::Kind::reduce || stage.kind == Stage::Kind::scan;
    ensure(static_cast<bool>(stage.value), "a stage has a value");
    ensure(!accumulates || stage.reduction, "a reduction or a scan says how it combines");
    ensure(stage.kind != Stage::Kind::map || stage.ordered.empty(), "a map has no ordered axes");
    ensure(stage.kind != Stage::Kind::scan || !stage.ordered.empty(), "a scan has an ordered axis");
    scope_.within(stage.axes, [&] {
      scope_.within(stage.ordered, [&] {
        scope_.check(stage.value);
        scope_.check(stage.position);
        if (stage.kind != Stage::Kind::reduce) {
          scope_.check_store(stage.address);
        }
      });
      if (stage.kind == Stage::Kind::reduce) {
        scope_.check_store(stage.address);
      }
    });
  }

  void check(const Group& group) {
    ensure(!group.members.empty(), "a group has a member");
    const Stage& first = group.members.front();
    for (const Stage& member : group.members) {
      const bool updates = member.kind == Stage::Kind::update;
      ensure(updates == (first.kind == Stage::Kind::update) &&
                 (!updates || member.buffer() == first.buffer()),
             "an update shares its group only with updates of the same buffer");
      const auto is_own = [&](const ir::SymInt& axis) { return contains(member.axes, axis); };
      ensure(std::ranges::all_of(group.outer, is_own), "a group's members have its outer axes");
      check(member);
    }
  }

  void check(const Kernel& kernel) {
    has_written_scratch_ = false;
    scope_.within(kernel.outer, [&] {
      for (const Sweep& sweep : kernel.sweeps) {
        check(sweep);
      }
    });
    scope_.forget_accumulators();
  }

  void check(const Sweep& sweep) {
    const auto is_flat = [](const ir::Statement& each) { return ir::blocks_of(each).empty(); };
    ensure(std::ranges::all_of(sweep.body, is_flat) && std::ranges::all_of(sweep.after, is_flat),
           "a sweep holds no loop");
    for (const ir::Accumulator& accumulator : sweep.accumulators) {
      scope_.declare(accumulator.id);
    }
    scope_.within(sweep.axes, [&] {
      scope_.within(sweep.ordered, [&] { scope_.check(sweep.body); });
      scope_.check(sweep.after);
    });
  }

  const std::vector<Storage>& storages_;
  /// By each buffer's home.
  std::vector<bool> is_written_;
  bool has_written_scratch_ = false;
  ir::ScopeChecker scope_;
};

}  // namespace

void verify(const std::vector<Operation>& stages, const LoopContext& context) {
  Verifier(context).check_all(stages);
}

void verify(const std::vector<FusedOperation>& groups, const LoopContext& context) {
  Verifier(context).check_all(groups);
}

void verify(const std::vector<KernelStep>& kernels, const LoopContext& context) {
  Verifier(context).check_all(kernels);
}

}  // namespace frit::passes
