#include "codegen/gpu/rtc.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "ir/base/environment.h"
#include "ir/base/fail.h"

namespace frit::codegen::gpu {
namespace {

/// NVRTC has kept a cache of its own since this release.
constexpr int first_caching_nvrtc = 12090;

/// Numbered as the driver's version is: 12080 for 12.8.
int version_of(const RtcApi& api) {
  int major = 0;
  int minor = 0;
  api.version(&major, &minor);
  return (major * 1000) + (minor * 10);
}

std::string version_text(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

/// The newest architecture that NVRTC knows and that is no newer than `wanted`, or else 0.
int nearest_architecture(const RtcApi& api, int wanted) {
  int count = 0;
  api.architecture_count(&count);
  std::vector<int> known(count);
  api.architectures(known.data());
  std::erase_if(known, [wanted](int each) { return each > wanted; });
  return known.empty() ? 0 : std::ranges::max(known);
}

/// Why NVRTC's code for `nearest` would not run on the GPU. Empty if it would.
std::string objection_to(int version, int nearest, int wanted, int driver_version) {
  if (nearest == 0) {
    return fmt::format("NVRTC {} has dropped so old a GPU", version_text(version));
  }
  // A driver loads the machine code of any release of its major version, but no newer PTX.
  const int needed = nearest == wanted ? version / 1000 * 1000 : version;
  if (driver_version != 0 && driver_version < needed) {
    return fmt::format("NVRTC {} needs a driver for CUDA {}, and this one is for {}",
                       version_text(version), version_text(needed), version_text(driver_version));
  }
  return {};
}

/// NVRTC opens a second library by name alone, and some of its wheels do not tell the loader where
/// that is. The loader does find a library that is already open.
void load_builtins(const RtcApi& api) {
  const std::string name = "libnvrtc-builtins.so." + version_text(version_of(api));
  dlopen((api.path().parent_path() / name).c_str(), RTLD_LAZY | RTLD_LOCAL);
}

/// hiprtcVersion gives the same numbers in every release, and PyTorch's copy has none in its file's
/// name. The loader knows a library by its soname too.
bool is_from_rocm_6(const RtcApi& api) {
  const std::unique_ptr<void, int (*)(void*)> old(dlopen("libhiprtc.so.6", RTLD_LAZY | RTLD_NOLOAD),
                                                  dlclose);
  return old != nullptr &&
         dlsym(old.get(), api.status_text.name.c_str()) == api.status_text.address;
}

std::string fetch(RtcApi::Program program, const RtcApi::Output& output) {
  std::size_t size = 0;
  output.size(program, &size);
  std::string bytes(size, '\0');
  if (size > 0) {
    output.read(program, bytes.data());
  }
  return bytes;
}

/// The library that the variable names, if it is set.
std::vector<std::string> names_or(const char* variable, std::vector<std::string> usual) {
  const char* path = std::getenv(variable);
  return path != nullptr && *path != '\0' ? std::vector<std::string>{path} : std::move(usual);
}

}  // namespace

std::vector<std::string> compiler_names(Dialect dialect) {
  return dialect == Dialect::cuda ? names_or("FRIT_NVRTC", {"libnvrtc.so.13", "libnvrtc.so.12"})
                                  : names_or("FRIT_HIPRTC", {"libhiprtc.so.7", "libhiprtc.so.6"});
}

RtcApi::RtcApi(Dialect dialect, const std::vector<std::string>& names)
    : VendorLibrary(dialect == Dialect::cuda ? Device::Kind::cuda : Device::Kind::hip,
                    {dialect == Dialect::cuda ? "NVRTC" : "hiprtc", names}) {}

std::string RtcApi::describe(int status) const {
  return reinterpret_cast<const char* (*)(int)>(status_text.address)(status);
}

std::filesystem::path RtcApi::path() const {
  Dl_info found{};
  ensure(dladdr(status_text.address, &found) != 0, "a library's function is in a file");
  std::error_code error;
  const std::filesystem::path real = std::filesystem::canonical(found.dli_fname, error);
  return error ? found.dli_fname : real;
}

Rtc::Rtc(const Architecture& architecture, const std::vector<std::string>& names)
    : options_(options_for(architecture)) {
  if (architecture.dialect == Dialect::cuda) {
    choose_nvrtc(architecture, names);
    return;
  }
  api_ = std::make_unique<RtcApi>(Dialect::hip, names);
  hip_version_ = architecture.driver_version;
  // An architecture that hiprtc does not know crashes it.
  if (architecture.name == "gfx950" && is_from_rocm_6(*api_)) {
    fail(Error::Kind::device, "gfx950 needs ROCm 7, but {} is from ROCm 6", api_->path().string());
  }
}

void Rtc::choose_nvrtc(const Architecture& architecture, const std::vector<std::string>& names) {
  const int wanted = std::stoi(architecture.name.substr(std::string_view("sm_").size()));
  int best = 0;
  std::vector<std::string> objections;
  const auto consider = [&](std::unique_ptr<const RtcApi> api) {
    const int nearest = nearest_architecture(*api, wanted);
    std::string objection =
        objection_to(version_of(*api), nearest, wanted, architecture.driver_version);
    if (objection.empty() && nearest > best) {
      best = nearest;
      api_ = std::move(api);
    } else if (!objection.empty() && std::ranges::count(objections, objection) == 0) {
      objections.push_back(std::move(objection));
    }
  };
  consider(std::make_unique<RtcApi>(Dialect::cuda, names));
  for (auto name = names.begin(); name != names.end() && best != wanted; ++name) {
    try {
      consider(std::make_unique<RtcApi>(Dialect::cuda, std::vector{*name}));
    } catch (const Error&) {
      objections.push_back(*name + " cannot be loaded");
    }
  }
  if (api_ == nullptr) {
    fail(Error::Kind::device, "no NVRTC can compile for {}: {}", architecture.name,
         fmt::join(objections, "; "));
  }
  makes_ptx_ = best != wanted;
  if (makes_ptx_) {
    options_ = options_for({.name = fmt::format("compute_{}", best)});
  }
}

std::string Rtc::identity() const {
  // Releases that report one version differ in the name or the size of their file.
  const std::filesystem::path path = api_->path();
  std::error_code ignored;
  return fmt::format("{} {} {} {} {}", version_of(*api_), hip_version_, path.filename().string(),
                     std::filesystem::file_size(path, ignored), fmt::join(options_, " "));
}

std::string Rtc::image_of(const std::string& source) const {
  return run(source, options_, makes_ptx_ ? api_->ptx : api_->binary).code;
}

Rtc::Result Rtc::ptx_of(const std::string& source) const {
  std::vector<std::string> options = options_;
  options.emplace_back("--ptxas-options=-v");
  return run(source, std::move(options), api_->ptx);
}

Rtc::Result Rtc::run(const std::string& source, std::vector<std::string> options,
                     const RtcApi::Output& output) const {
  if (api_->is_cuda()) {
    load_builtins(*api_);
    // A hit in NVRTC's cache has no log, and frit has a cache of its own.
    if (version_of(*api_) >= first_caching_nvrtc) {
      options.emplace_back("--no-cache");
    }
  }
  RtcApi::Program handle = nullptr;
  api_->create(&handle, source.c_str(), "frit.cu", 0, nullptr, nullptr);
  const auto destroy = [this](RtcApi::Program owned) {
    std::ignore = api_->destroy.status_of(&owned);
  };
  const std::unique_ptr<std::remove_pointer_t<RtcApi::Program>, decltype(destroy)> program(handle,
                                                                                           destroy);
  std::vector<const char*> words;
  std::ranges::transform(options, std::back_inserter(words), &std::string::c_str);
  const int status = ir::in_standard_environment([&] {
    return api_->compile.status_of(handle, static_cast<int>(words.size()), words.data());
  });
  std::string log = fetch(handle, api_->log);
  log.resize(std::min(log.find('\0'), log.size()));
  if (status != 0) {
    fail(Error::Kind::device, "{} failed with {} on {}:\n{}", api_->path().filename().string(),
         api_->describe(status), fmt::join(options, " "), log);
  }
  return {fetch(handle, output), std::move(log)};
}

}  // namespace frit::codegen::gpu
