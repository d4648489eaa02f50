// The parts of cuSOLVER and hipSOLVER that frit uses.

#include <algorithm>
#include <cstring>

#include "entry_points.h"
#include "support/emulated_libraries.h"

using namespace frit::testing::mock;

namespace {

namespace host = frit::testing;
using frit::DType;
using host::HostMatrix;
using host::MockMachine;

struct Solver {
  void* stream = nullptr;
};

void create_solver(MockMachine& /*machine*/, Solver** handle) {
  *handle = new Solver;
}
void set_stream(MockMachine& /*machine*/, Solver* handle, void* stream) {
  handle->stream = stream;
}

/// In elements. For large matrices, it is more than frit has at hand.
int workspace_for(int m, int n) {
  return m > 16 ? 9 << 20 : (m * n) + 3;
}

void count_workspace(MockMachine& /*machine*/, int m, int n, int* size) {
  *size = workspace_for(m, n);
}

struct Call {
  Solver* handle;
  HostMatrix a;
  void* workspace;
  int size;
  void* info;
};

void enqueue(MockMachine& machine, const Call& call, MockMachine::Work work) {
  const HostMatrix& a = call.a;
  const std::size_t element = size_of(a.dtype) * (a.is_complex ? 2 : 1);
  require(a.rows > 0 && a.columns > 0 && a.leading >= a.rows);
  require(call.size >= workspace_for(static_cast<int>(a.rows), static_cast<int>(a.columns)));
  require(is_on_device(machine, a.data, element * a.leading * a.columns) &&
          is_on_device(machine, call.workspace, element * call.size) &&
          is_on_device(machine, call.info, sizeof(int)));
  machine.enqueue(call.handle->stream, [call, work = std::move(work)] {
    std::memset(call.info, 0, sizeof(int));
    work();
  });
}

void require_lower(const MockMachine& machine, int triangle) {
  require(triangle == (is_cuda(machine) ? 0 : 122));
}

void potrf(MockMachine& machine, Call call, int triangle) {
  require_lower(machine, triangle);
  enqueue(machine, call, [=] { host::potrf_lower(call.a, call.info); });
}
void getrf(MockMachine& machine, Call call, void* pivots) {
  enqueue(machine, call, [=] { host::getrf(call.a, pivots, call.info); });
}
void geqrf(MockMachine& machine, Call call, void* tau) {
  enqueue(machine, call, [=] { host::geqrf(call.a, tau); });
}
void orgqr(MockMachine& machine, Call call, void* tau, int k) {
  require(call.a.rows >= call.a.columns && call.a.columns >= k);
  enqueue(machine, call, [=] { host::orgqr(call.a, tau, k); });
}
void syevd(MockMachine& machine, Call call, int job, int triangle, void* values) {
  const int without_vectors = is_cuda(machine) ? 0 : 201;
  require(job == without_vectors || job == without_vectors + 1);
  require_lower(machine, triangle);
  enqueue(machine, call,
          [=] { host::syevd_lower(call.a, job != without_vectors, values, call.info); });
}
void gesvd(MockMachine& machine, Call call, char for_u, char for_vh, void* values, void* u, int ldu,
           void* vh, int ldvh) {
  const HostMatrix& a = call.a;
  require(for_u == for_vh && std::string_view("ASN").find(for_u) != std::string_view::npos);
  require(a.rows >= a.columns && ldu >= a.rows && ldvh >= a.columns);
  const HostMatrix left{a.dtype, a.is_complex, u, a.rows, for_u == 'A' ? a.rows : a.columns, ldu};
  const HostMatrix right{a.dtype, a.is_complex, vh, a.columns, a.columns, ldvh};
  enqueue(machine, call, [=] { host::gesvd(call.a, for_u, values, left, right, call.info); });
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses, readability-identifier-naming)
// clang-format off
#define ROUTINE(name, ...) BOTH(in_context, cusolverDn##name, hipsolverDn##name, __VA_ARGS__)
#define CALL(dtype, is_complex, m, n) \
  Call{handle, {DType::dtype, is_complex, a, m, n, lda}, workspace, size, info}
#define ROUTINES(T, orgqr_name, syevd_name, dtype, is_complex)                                    \
  ROUTINE(T##potrf_bufferSize, count_workspace,                                                   \
          (Solver*, int, int n, void*, int, int* size), n, n, size)                               \
  ROUTINE(T##potrf, potrf,                                                                        \
          (Solver* handle, int triangle, int n, void* a, int lda, void* workspace, int size,      \
           void* info), CALL(dtype, is_complex, n, n), triangle)                                  \
  ROUTINE(T##getrf_bufferSize, count_workspace,                                                   \
          (Solver*, int m, int n, void*, int, int* size), m, n, size)                             \
  ROUTINE(T##getrf, getrf,                                                                        \
          (Solver* handle, int m, int n, void* a, int lda, void* workspace, void* pivots,         \
           void* info),                                                                           \
          Call{handle, {DType::dtype, is_complex, a, m, n, lda}, workspace, workspace_for(m, n),  \
               info}, pivots)                                                                     \
  ROUTINE(T##geqrf_bufferSize, count_workspace,                                                   \
          (Solver*, int m, int n, void*, int, int* size), m, n, size)                             \
  ROUTINE(T##geqrf, geqrf,                                                                        \
          (Solver* handle, int m, int n, void* a, int lda, void* tau, void* workspace, int size,  \
           void* info), CALL(dtype, is_complex, m, n), tau)                                       \
  ROUTINE(T##orgqr_name##_bufferSize, count_workspace,                                            \
          (Solver*, int m, int n, int, void*, int, void*, int* size), m, n, size)                 \
  ROUTINE(T##orgqr_name, orgqr,                                                                   \
          (Solver* handle, int m, int n, int k, void* a, int lda, void* tau, void* workspace,     \
           int size, void* info), CALL(dtype, is_complex, m, n), tau, k)                          \
  ROUTINE(T##syevd_name##_bufferSize, count_workspace,                                            \
          (Solver*, int, int, int n, void*, int, void*, int* size), n, n, size)                   \
  ROUTINE(T##syevd_name, syevd,                                                                   \
          (Solver* handle, int job, int triangle, int n, void* a, int lda, void* values,          \
           void* workspace, int size, void* info),                                                \
          CALL(dtype, is_complex, n, n), job, triangle, values)                                   \
  ROUTINE(T##gesvd_bufferSize, count_workspace, (Solver*, int m, int n, int* size), m, n, size)   \
  ROUTINE(T##gesvd, gesvd,                                                                        \
          (Solver* handle, char for_u, char for_vh, int m, int n, void* a, int lda, void* values, \
           void* u, int ldu, void* vh, int ldvh, void* workspace, int size, void*, void* info),   \
          CALL(dtype, is_complex, m, n), for_u, for_vh, values, u, ldu, vh, ldvh)

ROUTINE(Create, create_solver, (Solver** handle), handle)
ROUTINE(SetStream, set_stream, (Solver* handle, void* stream), handle, stream)
ROUTINES(S, orgqr, syevd, f32, false)
ROUTINES(D, orgqr, syevd, f64, false)
ROUTINES(C, ungqr, heevd, f32, true)
ROUTINES(Z, ungqr, heevd, f64, true)
// clang-format on
// NOLINTEND(bugprone-macro-parentheses, readability-identifier-naming)
