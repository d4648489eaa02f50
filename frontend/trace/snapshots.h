#pragma once

#include <frit/tensor.h>

#include <optional>
#include <unordered_map>
#include <vector>

#include "frontend/dispatch/access.h"
#include "ir/ops/call.h"

namespace frit::frontend {

/// Copies of memory that a compiled function has wrapped. Its ops run only after it returns, and by
/// then that memory may have changed or be gone.
class Snapshots {
 public:
  /// A tensor with the layout and the present values of `borrowed`. It is the last one again if
  /// the values are plainly the same.
  Tensor of(const Tensor& borrowed, bool is_read_only);
  /// Whether the tensor is the latest snapshot of some memory.
  [[nodiscard]] bool holds(const Tensor& tensor) const;
  void clear() { latest_.clear(); }

 private:
  /// The latest copy of each block of memory, by the address of its first element.
  std::unordered_map<const void*, Tensor> latest_;
};

/// The results of a call that only takes views of memory that `borrower` has wrapped, and otherwise
/// nothing. A view reads no element, so the snapshot waits for the op that does.
std::optional<std::vector<Tensor>> borrowed_views(const ir::Call<Tensor>& call,
                                                  detail::TraceId borrower);

}  // namespace frit::frontend
