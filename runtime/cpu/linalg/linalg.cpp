// Shares a batch of matrices among threads, and solves systems.

#include "runtime/cpu/linalg/linalg.h"

#include <vector>

#include "runtime/core/float_state.h"
#include "runtime/core/lanes.h"
#include "runtime/core/rounding.h"
#include "runtime/core/threads.h"
#include "runtime/cpu/linalg/lapack.h"
#include "runtime/cpu/linalg/methods.h"
#include "runtime/cpu/linalg/side_by_side.h"

namespace frit::runtime {
namespace {

namespace prim = ir::prim;
using namespace linalg;

/// A pivot that is out of range swaps nothing. Decompositions check those that users give.
void permutation(Item& item) {
  const auto pivots = item.next_operand<std::int32_t>();
  const auto order = item.next_result<int64_t>();
  const auto inverse = item.next_result<int64_t>();
  for (int64_t row = 0; row < order.rows; ++row) {
    order.set(row, 0, row);
  }
  for (int64_t row = 0; row < order.rows; ++row) {
    if (const int64_t other = int64_t{pivots(0, row)} - 1; other >= 0 && other < order.rows) {
      const int64_t displaced = order(row, 0);
      order.set(row, 0, order(other, 0));
      order.set(other, 0, displaced);
    }
  }
  for (int64_t row = 0; row < order.rows; ++row) {
    inverse.set(order(row, 0), 0, row);
  }
}

template <class T>
void solve_general(const prim::Solve<Array>& system, Item& item) {
  const Dense<T> a = item.load<T>();
  const Dense<T> b = item.load<T>();
  const int n = a.rows();
  std::vector<int> pivots(n);
  const int info = factor_lu(a, pivots.data());
  int unused = 0;
  routine<T>(sgetrs_, dgetrs_, cgetrs_, zgetrs_)(system.is_transposed ? 'T' : 'N', n, b.columns(),
                                                 a.data(), a.stride(), pivots.data(), b.data(),
                                                 b.stride(), unused, 1);
  item.store(b);
  item.store_info(info);
}

/// Substitutes a block of rows at a time, so that most of the work is in products.
template <class T>
void solve_triangular(const prim::Solve<Array>& system, Item& item) {
  constexpr int block = 32;
  const Dense<T> a = item.load<T>();
  const Dense<T> b = item.load<T>();
  const int n = a.rows();
  for (int done = 0; done < n && b.columns() > 0; done += block) {
    const int rows = std::min(block, n - done);
    const int first = system.is_upper ? n - done - rows : done;
    const int solved = system.is_upper ? n - done : 0;
    if (done > 0) {
      routine<T>(sgemm_, dgemm_, cgemm_, zgemm_)('N', 'N', rows, b.columns(), done, T(-1),
                                                 &a(first, solved), a.stride(), &b(solved, 0),
                                                 b.stride(), T(1), &b(first, 0), b.stride(), 1, 1);
    }
    routine<T>(strsm_, dtrsm_, ctrsm_, ztrsm_)(
        'L', system.is_upper ? 'U' : 'L', 'N', system.has_unit_diagonal ? 'U' : 'N', rows,
        b.columns(), T(1), &a(first, first), a.stride(), &b(first, 0), b.stride(), 1, 1, 1, 1);
  }
  item.store(b);
}

template <class T>
void solve(const prim::Solve<Array>& system, Item& item) {
  if (!system.is_triangular) {
    solve_general<T>(system, item);
    return;
  }
  if constexpr (!is_complex<T>) {
    const int64_t n = system.matrix.front().sizes.back();
    if (suits_microkernel(item.resources(), n, system.right.front().sizes.back(), n)) {
      const Matrix<T> matrix = item.next_operand<T>();
      substitute(matrix, system.is_upper ? Triangle::upper : Triangle::lower,
                 system.has_unit_diagonal, item.next_operand<T>(), item.next_result<T>(),
                 item.resources());
      return;
    }
  }
  solve_triangular<T>(system, item);
}

void for_each_item(const ir::Call<Array>& call, std::span<const Array> results,
                   LinalgResources resources, const std::function<void(Item&)>& work) {
  const Array& matrices = call.operands.front();
  const int64_t count = batch_size(matrices, matrices.rank() - 2);
  const auto rows = static_cast<double>(matrices.sizes.end()[-2]);
  const auto columns = static_cast<double>(call.operands.back().sizes.back());
  constexpr double overhead = 1000;
  const auto cost = static_cast<int64_t>(std::min(overhead + (rows * rows * columns), 1e12));
  // A few large matrices each take all the threads. The bits are the same either way.
  const int workers = worker_count(count, cost, resources.threads);
  const int most_workers = worker_count(cost, 1, resources.threads);
  const bool shares_batch = workers > 1 && workers >= most_workers;
  const LinalgResources of_item{resources.kernels, shares_batch ? 1 : resources.threads};
  parallel_for(count, cost, shares_batch ? resources.threads : 1,
               [&](int64_t begin, int64_t end, int /*worker*/) {
                 // LAPACK may overflow on purpose, which should neither trap nor warn the caller.
                 const FloatScope quiet(FloatState::current().without_traps());
                 const BlasScope scope(of_item);
                 for (int64_t index = begin; index < end; ++index) {
                   Item item(call.operands, results, index, of_item);
                   work(item);
                 }
               });
}

/// Whether this is a batch of small square matrices. Eager mode leaves those to LAPACK, and so is
/// an oracle for them.
bool runs_side_by_side(const ir::Call<Array>& call, LinalgResources resources) {
  constexpr int64_t fewest_items = 4;
  const Array& matrices = call.operands.front();
  const int64_t order = matrices.sizes.back();
  return resources.kernels != nullptr && order == matrices.sizes.end()[-2] &&
         std::max(order, call.operands.back().sizes.back()) <= largest_side_by_side_order &&
         batch_size(matrices, matrices.rank() - 2) >= fewest_items;
}

/// Gives `together` as many items as a vector has lanes, and `alone` those that it cannot do.
template <class Real>
void for_each_group(const ir::Call<Array>& call, std::span<const Array> results,
                    LinalgResources resources,
                    const std::function<Irregular(std::span<Item>)>& together,
                    const std::function<void(Item&)>& alone) {
  const Array& matrices = call.operands.front();
  const int64_t count = batch_size(matrices, matrices.rank() - 2);
  const int64_t lanes = widest_lane_count<Real>();
  const LinalgResources of_item{resources.kernels, 1};
  const auto run_groups = [&](int64_t begin, int64_t end, int /*worker*/) {
    const FloatScope quiet(FloatState::current().without_traps());
    std::vector<Item> items;
    for (int64_t first = begin * lanes; first < end * lanes; first += lanes) {
      items.clear();
      for (int64_t index = first; index < std::min(first + lanes, count); ++index) {
        items.emplace_back(call.operands, results, index, of_item);
      }
      const Irregular irregular = together(items);
      for (int64_t lane = 0; lane < std::ssize(items); ++lane) {
        if (irregular[lane]) {
          Item item(call.operands, results, first + lane, of_item);
          alone(item);
        }
      }
    }
  };
  const int64_t cost = 10 * lanes * matrices.sizes.back() * matrices.sizes.back();
  parallel_for(ceil_div(count, lanes), cost, resources.threads, run_groups);
}

template <class T>
void solve_all(const ir::Call<Array>& call, std::span<const Array> results,
               LinalgResources resources) {
  const auto system = ir::as<prim::Solve>(call);
  const auto alone = [&](Item& item) { solve<T>(system, item); };
  if constexpr (!is_complex<T>) {
    if (system.is_triangular && runs_side_by_side(call, resources)) {
      const auto together = [&](std::span<Item> items) {
        return SideBySide<T>::solve(items, system.is_upper ? Triangle::upper : Triangle::lower,
                                    system.has_unit_diagonal);
      };
      return for_each_group<T>(call, results, resources, together, alone);
    }
  }
  for_each_item(call, results, resources, alone);
}

template <class T>
void apply_to_all(prim::Method method, const ir::Call<Array>& call, std::span<const Array> results,
                  LinalgResources resources) {
  const auto alone = [&](Item& item) { apply<T>(method, item); };
  if constexpr (!is_complex<T>) {
    const bool is_lu = method == prim::Method::lu;
    if ((is_lu || method == prim::Method::cholesky) && runs_side_by_side(call, resources)) {
      const auto together = is_lu ? SideBySide<T>::lu : SideBySide<T>::cholesky;
      return for_each_group<T>(call, results, resources, together, alone);
    }
  }
  for_each_item(call, results, resources, alone);
}

/// Calls `visit(T())` with the type of the elements that have these parts.
void with_element_type(const std::vector<Array>& parts, const auto& visit) {
  if (parts.front().dtype == DType::f32) {
    parts.size() == 1 ? visit(float()) : visit(C64());
  } else {
    parts.size() == 1 ? visit(double()) : visit(C128());
  }
}

}  // namespace

void run_linalg(const ir::Call<Array>& call, std::span<const Array> results,
                LinalgResources resources) {
  if (const auto system = ir::match<prim::Solve>(call)) {
    with_element_type(system->matrix,
                      [&]<class T>(T /*element*/) { solve_all<T>(call, results, resources); });
    return;
  }
  const prim::Method method = prim::method_named(ir::as<prim::Linalg>(call).method);
  if (method == prim::Method::permutation) {
    for_each_item(call, results, resources, permutation);
    return;
  }
  with_element_type(call.operands, [&]<class T>(T /*element*/) {
    apply_to_all<T>(method, call, results, resources);
  });
}

}  // namespace frit::runtime
