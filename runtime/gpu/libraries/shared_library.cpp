#include "runtime/gpu/libraries/shared_library.h"

#include <dlfcn.h>

#include <cstdlib>

#include "ir/base/fail.h"

namespace frit::runtime::gpu {
namespace {

/// The folders to search. Each ends with a slash, except the empty first one, which leaves the
/// search to the loader.
std::vector<std::string> folders() {
  std::vector<std::string> list = {""};
  Dl_info self{};
  if (dladdr(reinterpret_cast<void*>(&folders), &self) != 0) {
    const std::string path = self.dli_fname;
    const std::string beside = path.substr(0, path.rfind('/') + 1) + "../nvidia/";
    for (const char* wheel : {"cu13", "cublas", "cuda_nvrtc", "cudnn", "cufft", "cusolver"}) {
      list.push_back(beside + wheel + "/lib/");
    }
  }
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH", "ROCM_PATH"}) {
    if (const char* root = std::getenv(variable)) {
      list.insert(list.end(), {std::string(root) + "/lib64/", std::string(root) + "/lib/"});
    }
  }
  list.insert(list.end(), {"/usr/local/cuda/lib64/", "/opt/rocm/lib/"});
  return list;
}

}  // namespace

SharedLibrary::SharedLibrary(const std::string& what, const std::vector<std::string>& names)
    : what_(what) {
  constexpr int flags = RTLD_LAZY | RTLD_LOCAL;
  for (const std::string& name : names) {
    handle_ = dlopen(name.c_str(), flags | RTLD_NOLOAD);
    if (handle_ != nullptr) {
      return;
    }
  }
  std::string reasons;
  for (const std::string& folder : folders()) {
    for (const std::string& name : names) {
      handle_ = dlopen((folder + name).c_str(), flags);
      if (handle_ != nullptr) {
        return;
      }
      if (const char* reason = dlerror(); folder.empty() && reason != nullptr) {
        reasons += fmt::format("{}{}", reasons.empty() ? "" : "; ", reason);
      }
    }
  }
  fail(Error::Kind::device, "cannot load {} ({}). Install it, or add its folder to LD_LIBRARY_PATH",
       what, reasons);
}

void* SharedLibrary::find(const char* symbol) const {
  return dlsym(handle_, symbol);
}

void* SharedLibrary::need(const char* symbol) const {
  void* const address = find(symbol);
  if (address == nullptr) {
    fail(Error::Kind::device, "{} is too old: it lacks {}", what_, symbol);
  }
  return address;
}

}  // namespace frit::runtime::gpu
