#pragma once

#include <string>
#include <vector>

namespace frit::runtime::gpu {

/// One of a vendor's libraries. It stays loaded until the process ends.
class SharedLibrary {
 public:
  /// Takes the first of `names` that the process has loaded, so as to share it with PyTorch, or
  /// else the first that the loader, a toolkit's folder or a wheel beside frit's has. Raises an
  /// error of kind `device`, speaking of `what`, if there is none.
  SharedLibrary(const std::string& what, const std::vector<std::string>& names);

  /// Null if there is no such symbol.
  [[nodiscard]] void* find(const char* symbol) const;
  /// Raises if there is no such symbol.
  [[nodiscard]] void* need(const char* symbol) const;

 private:
  std::string what_;
  void* handle_ = nullptr;
};

}  // namespace frit::runtime::gpu
