#pragma once

#include <frit/tensor.h>

#include <memory>
#include <thread>
#include <unordered_map>
#include <vector>

namespace frit::frontend {

/// Notes which `Tensor` variables this thread assigns or moves from while it lives. When it ends,
/// those that still exist get their old tensors back.
class Journal {
 public:
  Journal();
  ~Journal();
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;

  /// Whether this thread keeps one.
  static bool is_open();

  /// The old tensors of the variables that now hold others. Some may be undefined.
  [[nodiscard]] std::vector<Tensor> replaced() const;

 private:
  friend void detail::note_change(Tensor& handle) noexcept;
  friend void detail::note_death(const Tensor& handle) noexcept;

  std::thread::id thread_ = std::this_thread::get_id();
  std::unordered_map<Tensor*, std::shared_ptr<const detail::TensorState>> old_states_;
};

}  // namespace frit::frontend
