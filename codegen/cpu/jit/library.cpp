// Links object files through ORC, and shares them by key. Each has a session and pages of its own,
// so threads do not wait for each other, and nothing but the pages outlives a load.

#include <dlfcn.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/ExecutionEngine/Orc/ObjectFileInterface.h>
#include <llvm/ExecutionEngine/Orc/RTDyldObjectLinkingLayer.h>
#include <sys/mman.h>
#if LLVM_VERSION_MAJOR >= 21
#include <llvm/ExecutionEngine/Orc/SelfExecutorProcessControl.h>
#endif
#if LLVM_VERSION_MAJOR >= 20
#include <llvm/ExecutionEngine/Orc/AbsoluteSymbols.h>
#endif

#include <algorithm>
#include <mutex>
#include <optional>
#include <span>
#include <unordered_map>

#include "codegen/cpu/jit/jit.h"
#include "ir/base/environment.h"
#include "ir/base/fail.h"
#include "runtime/core/allocator.h"
#include "runtime/core/fork.h"

namespace frit::codegen::cpu {
namespace {

/// LLVM ends the process if it runs out of memory. One kernel takes it a few megabytes.
constexpr std::size_t bytes_for_llvm = std::size_t{32} << 20;

namespace orc = llvm::orc;

std::shared_ptr<void> map_pages(std::size_t bytes) {
  void* const start =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) {
    fail(Error::Kind::resource, "out of memory: cannot map {} bytes of machine code", bytes);
  }
  return {start, [bytes](void* pages) { munmap(pages, bytes); }};
}

/// Puts all sections in one mapping, which ends up executable and read-only. The system merges
/// such neighbours, so thousands of kernels do not exhaust its table of mappings.
class Sections : public llvm::RuntimeDyld::MemoryManager {
 public:
  explicit Sections(std::span<std::uint8_t> pages) : pages_(pages) {}

  std::uint8_t* allocateCodeSection(std::uintptr_t bytes, unsigned alignment, unsigned /*id*/,
                                    llvm::StringRef /*name*/) override {
    const std::size_t start = llvm::alignTo(used_, std::max(alignment, 1U));
    used_ = start + bytes;
    ensure(used_ <= pages_.size(), "the sections fit the pages");
    return pages_.data() + start;
  }

  std::uint8_t* allocateDataSection(std::uintptr_t bytes, unsigned alignment, unsigned id,
                                    llvm::StringRef name, bool is_read_only) override {
    ensure(is_read_only || name == ".got" || name.starts_with(".data.rel.ro"),
           "generated code has no variables");
    return allocateCodeSection(bytes, alignment, id, name);
  }

  // Nothing unwinds through generated code.
  void registerEHFrames(std::uint8_t* /*frames*/, std::uint64_t /*address*/,
                        std::size_t /*bytes*/) override {}
  void deregisterEHFrames() override {}

  bool finalizeMemory(std::string* /*message*/) override { return false; }

 private:
  std::span<std::uint8_t> pages_;
  std::size_t used_ = 0;
};

/// Resolves what generated code calls. dlsym also sees the libraries that frit depends on when frit
/// itself was loaded privately, as Python loads it.
class RuntimeSymbols : public orc::DefinitionGenerator {
 public:
  llvm::Error tryToGenerate(orc::LookupState& /*state*/, orc::LookupKind /*kind*/,
                            orc::JITDylib& dylib, orc::JITDylibLookupFlags /*flags*/,
                            const orc::SymbolLookupSet& wanted) override {
    orc::SymbolMap found;
    for (const auto& [name, flags] : wanted) {
      if (void* const address = dlsym(RTLD_DEFAULT, (*name).str().c_str())) {
        found[name] = {orc::ExecutorAddr::fromPtr(address), llvm::JITSymbolFlags::Exported};
      }
    }
    return dylib.define(orc::absoluteSymbols(std::move(found)));
  }
};

using Addresses = std::map<std::string, void*, std::less<>>;

llvm::Expected<Addresses> link_in(orc::ExecutionSession& session, orc::ObjectLayer& layer,
                                  std::string_view object_file) {
  auto object = llvm::MemoryBuffer::getMemBufferCopy(object_file);
  auto interface = orc::getObjectFileInterface(session, *object);
  if (!interface) {
    return interface.takeError();
  }
  orc::SymbolLookupSet names;
  for (const auto& [name, flags] : interface->SymbolFlags) {
    names.add(name);
  }
  orc::JITDylib& dylib = session.createBareJITDylib("frit");
  dylib.addGenerator(std::make_unique<RuntimeSymbols>());
  if (llvm::Error error = layer.add(dylib, std::move(object), std::move(*interface))) {
    return error;
  }
  auto symbols = session.lookup(orc::makeJITDylibSearchOrder(&dylib), names);
  if (!symbols) {
    return symbols.takeError();
  }
  Addresses addresses;
  for (const auto& [name, symbol] : *symbols) {
    addresses.emplace((*name).str(), symbol.getAddress().toPtr<void*>());
  }
  return addresses;
}

Addresses link(std::string_view object_file, std::span<std::uint8_t> pages) {
  orc::ExecutionSession session(llvm::cantFail(orc::SelfExecutorProcessControl::Create(
      nullptr, std::make_unique<orc::InPlaceTaskDispatcher>())));
  orc::RTDyldObjectLinkingLayer layer(
      session, [pages](const auto&... /*object*/) { return std::make_unique<Sections>(pages); });
  llvm::Expected<Addresses> addresses = link_in(session, layer, object_file);
  if (llvm::Error error = llvm::joinErrors(addresses.takeError(), session.endSession())) {
    fail(Error::Kind::internal, "LLVM failed: {}", llvm::toString(std::move(error)));
  }
  return std::move(*addresses);
}

/// The libraries that somebody holds, by key.
class Libraries {
 public:
  /// Never destroyed, because compiled functions in users' statics may outlive ours.
  static Libraries& instance() {
    static auto* const libraries = new Libraries;
    return *libraries;
  }

  std::shared_ptr<const Library> get(const std::string& key,
                                     const std::function<std::string()>& make_object) {
    // LLVM takes locks of its own.
    const runtime::ForkDelay delay;
    const std::shared_ptr<Entry> entry = entry_for(key);
    const std::scoped_lock loading(entry->mutex);
    if (!entry->library) {
      runtime::require_free_memory(bytes_for_llvm);
      ir::run_in_standard_environment([&] { entry->library.emplace(make_object()); });
    }
    return {entry, &*entry->library};
  }

 private:
  struct Entry {
    explicit Entry(std::string name) : key(std::move(name)) {}
    ~Entry() { instance().forget(key); }
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;

    std::string key;
    std::mutex mutex;
    std::optional<Library> library;
  };

  std::shared_ptr<Entry> entry_for(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    std::weak_ptr<Entry>& known = entries_[key];
    std::shared_ptr<Entry> entry = known.lock();
    if (entry == nullptr) {
      known = entry = std::make_shared<Entry>(key);
    }
    return entry;
  }

  void forget(const std::string& key) {
    const runtime::ForkDelay delay;
    const std::scoped_lock lock(mutex_);
    // Another thread may have asked for the key again since its last holder let go.
    if (const auto found = entries_.find(key); found != entries_.end() && found->second.expired()) {
      entries_.erase(found);
    }
  }

  std::mutex mutex_;
  std::unordered_map<std::string, std::weak_ptr<Entry>> entries_;
};

}  // namespace

Library::Library(std::string_view object_file) {
  // A file's headers and relocations are longer than the stubs that they lead to. Pages that stay
  // untouched cost no memory.
  const std::size_t bytes = 2 * object_file.size();
  pages_ = map_pages(bytes);
  addresses_ = link(object_file, {static_cast<std::uint8_t*>(pages_.get()), bytes});
  if (mprotect(pages_.get(), bytes, PROT_READ | PROT_EXEC) != 0) {
    fail(Error::Kind::resource, "the system does not let this process run generated code");
  }
  auto* const start = static_cast<char*>(pages_.get());
  __builtin___clear_cache(start, start + bytes);
}

void* Library::address_of(std::string_view name) const {
  const auto found = addresses_.find(name);
  ensure(found != addresses_.end(), "a library has the function that is asked for");
  return found->second;
}

std::shared_ptr<const Library> library_for(std::string_view key, const Writer& write) {
  return Libraries::instance().get(std::string(key),
                                   [&] { return object_file(key, write, Machine::host()); });
}

}  // namespace frit::codegen::cpu
