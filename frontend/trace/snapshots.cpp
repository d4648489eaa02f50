#include "frontend/trace/snapshots.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "frontend/dispatch/sandbox.h"
#include "ir/types/layout.h"

namespace frit::frontend {
namespace {

using runtime::Array;

/// Whether the elements are one run of the CPU's bytes, which starts at `data`.
bool is_one_run(const Array& array) {
  return !array.device.is_gpu() && array.numel() > 0 && ir::is_dense(array.type()) &&
         std::ranges::all_of(array.strides, [](std::int64_t stride) { return stride >= 0; });
}

Array copy_of(const Array& array) {
  if (!is_one_run(array)) {
    return Sandbox({&array, 1}, {}, {}, Sandbox::Place::same_device).relocated(array);
  }
  Array copy = Array::allocate(array.dtype, array.sizes, array.strides);
  copy.names = array.names;
  std::memcpy(copy.data, array.data, byte_range(array).end);
  return copy;
}

bool holds_same(const Array& copy, const Array& array) {
  return is_one_run(array) && copy.type() == array.type() &&
         std::memcmp(copy.data, array.data, byte_range(array).end) == 0;
}

}  // namespace

Tensor Snapshots::of(const Tensor& borrowed, bool is_read_only) {
  const Array& array = layout_of(borrowed);
  Tensor& latest = latest_[array.data];
  if (!latest.defined() || !holds_same(layout_of(latest), array)) {
    Array copy = copy_of(array);
    copy.read_only = array.read_only || is_read_only;
    repoint(latest, make_tensor(std::move(copy)));
  }
  return latest;
}

bool Snapshots::holds(const Tensor& tensor) const {
  return std::ranges::any_of(
      latest_, [&](const auto& entry) { return &state_of(entry.second) == &state_of(tensor); });
}

std::optional<std::vector<Tensor>> borrowed_views(const ir::Call<Tensor>& call,
                                                  detail::TraceId borrower) {
  if (call.operands.empty() || state_of(call.operands.front()).borrower != borrower ||
      call.op->traits.writes) {
    return std::nullopt;
  }
  const ir::Results results = ir::infer(call.map(type_of));
  if (!results.are_views || !std::ranges::all_of(results.types, ir::has_constant_layout)) {
    return std::nullopt;
  }
  std::vector<Tensor> views;
  views.reserve(results.types.size());
  for (const ir::TensorType& type : results.types) {
    views.push_back(make_borrowed(layout_of(call.operands.front()).view(type), borrower));
  }
  return views;
}

}  // namespace frit::frontend
