#pragma once

#include <frit/compare.h>
#include <frit/profile.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "frontend/compile/variant_cache.h"
#include "frontend/python/state/guards.h"
#include "frontend/python/trees.h"

namespace frit::python {

/// What `frit.compile` makes: a Python function, and for each of its variants the state that the
/// trace read and the assignments that it made. The GIL is released before any lock is taken.
class StatefulFunction {
 public:
  /// `runner` is a `frit._state.Runner`, which traces the body or runs it as it is.
  StatefulFunction(nb::object body, nb::object runner, Options options);

  nb::object call(nb::handle args, nb::handle kwargs);
  void prepare(nb::handle args, nb::handle kwargs);
  Profile profile(nb::handle args, nb::handle kwargs);
  /// Compiles as a call would. False if the call would run the plain function instead.
  bool has_variant_for(nb::handle args, nb::handle kwargs);
  /// `oracle` is a `frit._state.unwrapped.comparison.Oracle`.
  Report compare(nb::handle args, nb::handle kwargs, nb::handle oracle, const Tolerance& tolerance);
  /// A saver for the newest variant with the present values of its state, and outlines of its args,
  /// kwargs and results. `instance` is the first argument, or None for that of the last call.
  nb::tuple outline(nb::handle instance);
  void reset();

  [[nodiscard]] const frontend::VariantCache& cache() const { return cache_; }
  /// Visits the Python objects that this holds, for the garbage collector.
  int traverse(visitproc visit, void* arg) const;

 private:
  /// A variant, with all that ties it to Python.
  struct Entry {
    std::shared_ptr<const frontend::Variant> variant;
    /// How the containers among the arguments were split.
    std::vector<nb::object> nodes;
    Guards guards;
    /// Builds the result and makes the assignments. None if the result's tree is all there is.
    nb::object effects;
    /// The example call's own arguments, without their memory.
    detail::Leaves layouts;
    BorrowedArrays borrowed;
    /// Weak references to the objects among the last call's arguments, for `outline`.
    std::vector<nb::object> last_objects = {};
  };
  using Entries = std::vector<std::shared_ptr<Entry>>;

  struct Call {
    Tree arguments;
    Registers registers;
    /// Whether nothing will refer to the state's tensors once the call is over.
    bool may_borrow = false;
    /// Set once a variant has been chosen. Its state then follows the call's own arguments.
    std::shared_ptr<Entry> entry = {};
    frontend::VariantCache::Match match = {};
    frontend::Misses misses = {};
  };

  [[nodiscard]] Call begin(nb::handle args, nb::handle kwargs, Gradients gradients) const;
  /// Whether the entry serves the call. If not, says why if `reason` is not null.
  bool try_entry(const std::shared_ptr<Entry>& entry, Call& call, std::string* reason = nullptr);
  /// Takes the state that an entry has added out of the call again.
  static void drop_state(Entry& entry, Call& call);
  /// Finds or compiles a variant, and makes the call's draws. False past `max_variants`.
  bool choose(Call& call);
  /// The same, but also false if the function writes state and then raises. The plain function
  /// then does both.
  bool runs_compiled(Call& call);
  /// Null if another thread has changed the entries since they were `seen`.
  std::shared_ptr<Entry> compile(const Call& call, const Entries& seen, std::string reason);
  std::string why_not_newest(Call& call);
  void need_variant(Call& call);
  static nb::object finish(const Call& call, const detail::Leaves& results, Library library);

  nb::object body_;
  nb::object runner_;
  frontend::VariantCache cache_;
  StateImports imports_;
  /// Oldest first. The list is copied on write, since a guard may let another thread run.
  std::shared_ptr<const Entries> entries_ = std::make_shared<Entries>();
  /// Held from the decision to compile until the entry is there.
  runtime::ForkSafeMutex compile_mutex_;
};

}  // namespace frit::python
