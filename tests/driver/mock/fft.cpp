// The parts of cuFFT and hipFFT that frit uses. A plan is a number, which for hipFFT is as wide as
// the pointer that it should be.

#include <deque>

#include "entry_points.h"
#include "runtime/eager/elements.h"
#include "support/emulated_libraries.h"

using namespace frit::testing::mock;

namespace {

using frit::DType;
using frit::testing::HostMatrix;
using frit::testing::MockMachine;

struct Plan {
  bool allocates = true;
  int type = 0;
  long long length = 0;
  long long batch = 0;
  void* stream = nullptr;
  void* workspace = nullptr;

  [[nodiscard]] std::size_t workspace_bytes() const { return 16 * length * batch; }
};

std::deque<Plan>& plans() {
  static auto& all = *new std::deque<Plan>;
  return all;
}

template <class Handle>
void create(MockMachine& /*machine*/, Handle* handle) {
  *handle = static_cast<Handle>(plans().size());
  plans().emplace_back();
}
void destroy(MockMachine& /*machine*/, Plan* plan) {
  *plan = {};
}
void set_auto_allocation(MockMachine& /*machine*/, Plan* plan, int allocates) {
  require(plan->type == 0);
  plan->allocates = allocates != 0;
}
void make_plan(MockMachine& /*machine*/, Plan* plan, int rank, const long long* length,
               bool is_embedded, int type, long long batch, std::size_t* workspace) {
  require(plan->type == 0 && rank == 1 && *length > 0 && batch > 0 && !is_embedded);
  *plan = {plan->allocates, type, *length, batch};
  *workspace = plan->workspace_bytes();
}
void set_stream(MockMachine& /*machine*/, Plan* plan, void* stream) {
  plan->stream = stream;
}
void set_workspace(MockMachine& /*machine*/, Plan* plan, void* workspace) {
  plan->workspace = workspace;
}

/// The result of the real inverse is undefined unless the terms that must be real are.
void require_symmetry(const HostMatrix& terms, long long length) {
  const std::vector<double> parts = frit::runtime::eager::read_elements<double>(
      {terms.dtype, {2 * terms.rows * terms.columns}, {1}, static_cast<std::byte*>(terms.data)});
  for (long long start = 0; start < std::ssize(parts); start += 2 * terms.rows) {
    require(parts[start + 1] == 0 && (length % 2 == 1 || parts[start + length + 1] == 0));
  }
}

void execute(MockMachine& machine, Plan* plan, int type, void* from, void* to, int direction) {
  const DType dtype = type > 0x60 ? DType::f64 : DType::f32;
  const bool is_complex = type % 16 == 9;
  const bool is_inverse = direction == 1;
  require(plan->type == type && (is_inverse || direction == -1) && !plan->allocates);
  require(is_on_device(machine, plan->workspace, plan->workspace_bytes()));
  const long long length = plan->length;
  const auto side = [&](void* data, bool is_signal) {
    const HostMatrix matrix{dtype, is_complex || !is_signal, data,
                            is_complex || is_signal ? length : (length / 2) + 1, plan->batch};
    const std::size_t element = size_of(dtype) * (matrix.is_complex ? 2 : 1);
    require(reinterpret_cast<std::uintptr_t>(data) % (2 * size_of(dtype)) == 0 &&
            is_on_device(machine, data, element * matrix.rows * matrix.columns));
    return matrix;
  };
  machine.enqueue(plan->stream, [=, in = side(from, !is_inverse), out = side(to, is_inverse)] {
    if (is_inverse && !is_complex) {
      require_symmetry(in, length);
    }
    frit::testing::fft(in, out, length, is_inverse);
  });
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses, readability-identifier-naming)
// clang-format off
#define ON_PLAN(kind, name, body, Handle, parameters, ...) \
  ENTRY(kind, in_context, name, body, (Handle plan parameters), &plans().at(plan), __VA_ARGS__)
#define AND(...) , __VA_ARGS__
#define LIBRARY(kind, fft, Handle)                                                                \
  ENTRY(kind, in_context, fft##Create, create<Handle>, (Handle* plan), plan)                      \
  ENTRY(kind, in_context, fft##Destroy, destroy, (Handle plan), &plans().at(plan))                \
  ON_PLAN(kind, fft##SetAutoAllocation, set_auto_allocation, Handle, AND(int flag), flag)         \
  ON_PLAN(kind, fft##MakePlanMany64, make_plan, Handle,                                           \
          AND(int rank, long long* n, long long* in, long long, long long, long long* out,        \
              long long, long long, int type, long long batch, std::size_t* bytes),               \
          rank, n, in != nullptr || out != nullptr, type, batch, bytes)                           \
  ON_PLAN(kind, fft##SetStream, set_stream, Handle, AND(void* stream), stream)                    \
  ON_PLAN(kind, fft##SetWorkArea, set_workspace, Handle, AND(void* memory), memory)               \
  ON_PLAN(kind, fft##ExecC2C, execute, Handle, AND(void* x, void* y, int way), 0x29, x, y, way)   \
  ON_PLAN(kind, fft##ExecZ2Z, execute, Handle, AND(void* x, void* y, int way), 0x69, x, y, way)   \
  ON_PLAN(kind, fft##ExecR2C, execute, Handle, AND(void* x, void* y), 0x2a, x, y, -1)             \
  ON_PLAN(kind, fft##ExecD2Z, execute, Handle, AND(void* x, void* y), 0x6a, x, y, -1)             \
  ON_PLAN(kind, fft##ExecC2R, execute, Handle, AND(void* x, void* y), 0x2c, x, y, 1)              \
  ON_PLAN(kind, fft##ExecZ2D, execute, Handle, AND(void* x, void* y), 0x6c, x, y, 1)

LIBRARY(cuda, cufft, int)
LIBRARY(hip, hipfft, std::size_t)
// clang-format on
// NOLINTEND(bugprone-macro-parentheses, readability-identifier-naming)
