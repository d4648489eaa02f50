#pragma once

// How frit declares the functions of the vendors' libraries, so that building it needs no toolkit.
// tests/driver/ checks every declaration and constant against the vendor's header.

#include <frit/device.h>

#include <string>
#include <utility>

#include "ir/base/fail.h"
#include "runtime/gpu/libraries/shared_library.h"

namespace frit::runtime::gpu {

class VendorLibrary;

struct Symbol {
  const VendorLibrary* library = nullptr;
  std::string name;
  void* address = nullptr;
};

/// A library whose functions return 0 or an error's code.
class VendorLibrary {
 public:
  VendorLibrary(const VendorLibrary&) = delete;
  VendorLibrary& operator=(const VendorLibrary&) = delete;
  virtual ~VendorLibrary() = default;

  [[nodiscard]] bool is_cuda() const { return is_cuda_; }
  [[nodiscard]] virtual std::string describe(int status) const {
    return fmt::format("status {}", status);
  }

 protected:
  VendorLibrary(Device::Kind kind, SharedLibrary library)
      : is_cuda_(kind == Device::Kind::cuda), library_(std::move(library)) {}

  [[nodiscard]] Symbol need(const std::string& name) const {
    return {this, name, library_.need(name.c_str())};
  }
  /// A null name stands for a function that this vendor does not have or need.
  Symbol need(const char* cuda_name, const char* hip_name) const {
    const char* const name = is_cuda_ ? cuda_name : hip_name;
    return name != nullptr ? need(name) : Symbol{this};
  }
  Symbol find(const char* cuda_name, const char* hip_name) const {
    const char* const name = is_cuda_ ? cuda_name : hip_name;
    return {this, name, library_.find(name)};
  }

 private:
  bool is_cuda_;
  SharedLibrary library_;
};

template <class... Parameters>
class Entry {
 public:
  Entry(Symbol symbol) : symbol_(std::move(symbol)) {}

  [[nodiscard]] const std::string& name() const { return symbol_.name; }
  [[nodiscard]] bool exists() const { return symbol_.address != nullptr; }

  /// Raises unless the call succeeds.
  void operator()(Parameters... arguments) const { check(status_of(arguments...)); }

  [[nodiscard]] int status_of(Parameters... arguments) const {
    return reinterpret_cast<int (*)(Parameters...)>(symbol_.address)(arguments...);
  }

  void check(int status) const {
    if (status != 0) {
      fail(Error::Kind::device, "{} failed: {}", symbol_.name, symbol_.library->describe(status));
    }
  }

 private:
  Symbol symbol_;
};

/// The name of a status, from a library's function that gives one, if it has that.
inline std::string text_of_status(const Symbol& function, int status) {
  const auto text_of = reinterpret_cast<const char* (*)(int)>(function.address);
  return text_of != nullptr ? text_of(status) : fmt::format("status {}", status);
}

/// Which builds of the libraries a GPU can run.
struct Platform {
  Device::Kind kind = Device::Kind::cuda;
  /// CUDA 13 needs a newer driver and a newer GPU than CUDA 12 does.
  bool runs_cuda_13 = true;

  /// Loads the library for this platform. NVIDIA's has a version for CUDA 13, and the one before
  /// that for CUDA 12.
  [[nodiscard]] SharedLibrary load(const std::string& cuda_title, const std::string& cuda_name,
                                   int version_for_13, const std::string& hip_title,
                                   const std::vector<std::string>& hip_names) const {
    if (kind != Device::Kind::cuda) {
      return {hip_title, hip_names};
    }
    std::vector names{fmt::format("{}.{}", cuda_name, version_for_13 - 1)};
    if (runs_cuda_13) {
      names.insert(names.begin(), fmt::format("{}.{}", cuda_name, version_for_13));
    }
    return {cuda_title, names};
  }
};

}  // namespace frit::runtime::gpu
