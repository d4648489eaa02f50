#include "runtime/gpu/libraries/solver.h"

#include <functional>

#include "ir/ops/primitives/vendors.h"
#include "runtime/gpu/libraries/libraries.h"

namespace frit::runtime::gpu {
namespace {

class Solver final : public Library {
 public:
  explicit Solver(const Platform& platform) : api_(platform) { api_.create(&handle_); }

  /// The matrices of a batch are factored one after another.
  Answer run(const Work& work) override {
    api_.set_stream(handle_, work.stream);
    const ColumnMajor a{work.results.front()};
    const Routine routine = routine_for(work);
    // The workspace is followed by the reals that gesvd wants, for which LAPACK asks 5 * N.
    const std::size_t own = routine.workspace * a.element_bytes();
    const std::size_t bytes = own + (std::size_t{5} * a.columns() * size_of(a.array.dtype));
    if (bytes <= work.workspace.size()) {
      for (std::int64_t index = 0; index < a.count(); ++index) {
        const auto at = [&](const Array& array) { return ColumnMajor{array}.at(index); };
        routine.apply({at, work.workspace.data(), routine.workspace, work.workspace.data() + own,
                       at(work.results.back())});
      }
    }
    return bytes;
  }

 private:
  /// One matrix of the batch.
  struct Item {
    /// Its part of an operand or a result.
    std::function<std::byte*(const Array&)> at;
    std::byte* workspace;
    int size;
    std::byte* reals;
    std::byte* info;
  };
  struct Routine {
    /// In elements.
    int workspace = 0;
    std::function<void(const Item&)> apply;
  };

  [[nodiscard]] Routine routine_for(const Work& work) const {
    const auto given = ir::as<ir::prim::VendorLinalg>(work.call);
    const std::vector<Array>& out = work.results;
    const ColumnMajor matrices{out.front()};
    const std::size_t type = matrices.type();
    const int m = matrices.rows();
    const int n = matrices.columns();
    std::byte* const a = out.front().data;
    const auto size = [&](const auto& routines, auto... arguments) {
      int elements = 0;
      routines[type](handle_, arguments..., &elements);
      return elements;
    };

    if (given.routine == "potrf") {
      return {size(api_.potrf_size, api_.lower, n, a, m), [=, this, &out](const Item& item) {
                api_.potrf[type](handle_, api_.lower, n, item.at(out[0]), m, item.workspace,
                                 item.size, item.info);
              }};
    }
    if (given.routine == "getrf") {
      return {size(api_.getrf_size, m, n, a, m), [=, this, &out](const Item& item) {
                api_.getrf[type](handle_, m, n, item.at(out[0]), m, item.workspace, item.at(out[1]),
                                 item.info);
              }};
    }
    if (given.routine == "geqrf") {
      return {size(api_.geqrf_size, m, n, a, m), [=, this, &out](const Item& item) {
                api_.geqrf[type](handle_, m, n, item.at(out[0]), m, item.at(out[1]), item.workspace,
                                 item.size, item.info);
              }};
    }
    if (given.routine == "orgqr") {
      const Array tau = given.other.value();
      const auto k = static_cast<int>(tau.sizes[1]);
      return {size(api_.orgqr_size, m, n, k, a, m, tau.data), [=, this, &out](const Item& item) {
                api_.orgqr[type](handle_, m, n, k, item.at(out[0]), m, item.at(tau), item.workspace,
                                 item.size, item.info);
              }};
    }
    if (given.routine == "syevd") {
      const int job = given.options == "V" ? api_.with_vectors : api_.without_vectors;
      return {size(api_.syevd_size, job, api_.lower, n, a, m, out[1].data),
              [=, this, &out](const Item& item) {
                api_.syevd[type](handle_, job, api_.lower, n, item.at(out[0]), m, item.at(out[1]),
                                 item.workspace, item.size, item.info);
              }};
    }
    const auto job = static_cast<signed char>(given.options.at(0));
    return {size(api_.gesvd_size, m, n), [=, this, &out](const Item& item) {
              api_.gesvd[type](handle_, job, job, m, n, item.at(out[0]), m, item.at(out[2]),
                               item.at(out[1]), m, item.at(out[3]), n, item.workspace, item.size,
                               item.reals, item.info);
            }};
  }

  SolverApi api_;
  SolverApi::Handle handle_ = nullptr;
};

}  // namespace

std::unique_ptr<Library> open_solver(const Platform& platform) {
  return std::make_unique<Solver>(platform);
}

}  // namespace frit::runtime::gpu
