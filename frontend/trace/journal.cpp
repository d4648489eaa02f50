#include "frontend/trace/journal.h"

#include <algorithm>
#include <mutex>
#include <ranges>

#include "frontend/dispatch/access.h"
#include "runtime/core/fork.h"

namespace frit {
namespace {

using detail::Access;
using frontend::Journal;
using State = std::shared_ptr<const detail::TensorState>;

/// Gives access to the process's journals, oldest first. They are shared because a handle may die
/// on another thread than the one that changed it. No tensor may be released under this, since its
/// deleter is the user's code.
class LockedJournals {
 public:
  std::vector<Journal*>* operator->() { return &service().journals; }
  std::vector<Journal*>& operator*() { return service().journals; }

 private:
  struct Service {
    runtime::ForkSafeMutex mutex;
    std::vector<Journal*> journals;
  };

  static Service& service() {
    // Never destroyed, because tensors in users' statics may outlive ours.
    static auto* const journals = new Service;
    return *journals;
  }

  Service& service_ = service();
  runtime::ForkDelay delay_;
  std::lock_guard<runtime::ForkSafeMutex> lock_{service_.mutex};
};

}  // namespace

// NOLINTNEXTLINE(cppcoreguidelines-avoid-non-const-global-variables)
std::atomic<int> detail::open_journals = 0;

void detail::note_change(Tensor& handle) noexcept {
  LockedJournals journals;
  for (Journal* journal : *journals) {
    if (journal->thread_ == std::this_thread::get_id()) {
      journal->old_states_.try_emplace(&handle, Access::state(handle));
    }
  }
}

void detail::note_death(const Tensor& handle) noexcept {
  SmallVector<State, 2> released;
  LockedJournals journals;
  for (Journal* journal : *journals) {
    if (auto entry = journal->old_states_.extract(const_cast<Tensor*>(&handle))) {
      released.push_back(std::move(entry.mapped()));
    }
  }
}

namespace frontend {

Journal::Journal() {
  LockedJournals()->push_back(this);
  ++detail::open_journals;
}

Journal::~Journal() {
  LockedJournals journals;
  std::erase(*journals, this);
  --detail::open_journals;
  // The entries are left with the new tensors, which they release after the lock.
  for (auto& [handle, state] : old_states_) {
    Access::state(*handle).swap(state);
  }
}

bool Journal::is_open() {
  return detail::open_journals != 0 &&
         std::ranges::count(*LockedJournals(), std::this_thread::get_id(), &Journal::thread_) > 0;
}

std::vector<Tensor> Journal::replaced() const {
  std::vector<State> states;
  {
    const LockedJournals journals;
    for (const auto& [handle, state] : old_states_) {
      if (Access::state(*handle) != state) {
        states.push_back(state);
      }
    }
  }
  std::vector<Tensor> tensors(states.size());
  for (std::size_t index = 0; index < states.size(); ++index) {
    Access::state(tensors[index]) = states[index];
  }
  return tensors;
}

}  // namespace frontend
}  // namespace frit
