// Loads object files, and shares them by key. Each has its own linker and pages, so no session
// outlives a load, and threads do not wait for each other.

#include <dlfcn.h>
#include <llvm/ExecutionEngine/RuntimeDyld.h>
#include <llvm/Object/ObjectFile.h>
#include <sys/mman.h>

#include <algorithm>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "codegen/cpu/jit.h"
#include "codegen/disk_cache.h"
#include "ir/fail.h"
#include "runtime/allocator.h"
#include "runtime/fork.h"

namespace frit::codegen::cpu {
namespace {

/// LLVM ends the process if it runs out of memory. One kernel takes it a few megabytes.
constexpr std::size_t bytes_for_llvm = std::size_t{32} << 20;

/// Puts all sections in one mapping, which ends up executable and read-only. The system merges
/// such neighbours, so thousands of kernels do not exhaust its table of mappings.
class Sections : public llvm::RuntimeDyld::MemoryManager {
 public:
  bool needsToReserveAllocationSpace() override { return true; }

  void reserveAllocationSpace(std::uintptr_t code, llvm::Align code_alignment,
                              std::uintptr_t constants, llvm::Align constants_alignment,
                              std::uintptr_t tables, llvm::Align tables_alignment) override {
    bytes_ = code + code_alignment.value() + constants + constants_alignment.value() + tables +
             tables_alignment.value();
    for (const llvm::Align alignment : {code_alignment, constants_alignment, tables_alignment}) {
      bytes_ += spare_sections * alignment.value();
    }
    void* const start = mmap(nullptr, bytes_, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (start == MAP_FAILED) {
      fail(Error::Kind::resource, "out of memory: cannot map {} bytes of machine code", bytes_);
    }
    pages_.reset(start, [bytes = bytes_](void* pages) { munmap(pages, bytes); });
  }

  std::uint8_t* allocateCodeSection(std::uintptr_t bytes, unsigned alignment, unsigned /*id*/,
                                    llvm::StringRef /*name*/) override {
    const std::size_t start = llvm::alignTo(used_, std::max(alignment, 1U));
    used_ = start + bytes;
    ensure(used_ <= bytes_, "the sections fit the space that was asked for");
    return static_cast<std::uint8_t*>(pages_.get()) + start;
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

  bool finalizeMemory(std::string* /*message*/) override {
    auto* const start = static_cast<char*>(pages_.get());
    if (mprotect(start, bytes_, PROT_READ | PROT_EXEC) != 0) {
      fail(Error::Kind::resource, "the system does not let this process run generated code");
    }
    __builtin___clear_cache(start, start + bytes_);
    return false;
  }

  [[nodiscard]] const std::shared_ptr<void>& pages() const { return pages_; }

 private:
  /// LLVM's sums allow for aligning a section after one of its own kind only.
  static constexpr std::size_t spare_sections = 8;

  std::shared_ptr<void> pages_;
  std::size_t bytes_ = 0;
  std::size_t used_ = 0;
};

/// Resolves what generated code calls. dlsym also sees the libraries that frit depends on when frit
/// itself was loaded privately, as Python loads it.
class RuntimeSymbols : public llvm::LegacyJITSymbolResolver {
 public:
  llvm::JITSymbol findSymbolInLogicalDylib(const std::string& /*name*/) override { return nullptr; }

  llvm::JITSymbol findSymbol(const std::string& name) override {
    return {llvm::pointerToJITTargetAddress(dlsym(RTLD_DEFAULT, name.c_str())),
            llvm::JITSymbolFlags::Exported};
  }
};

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
      entry->library.emplace(make_object());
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
  auto object = llvm::object::ObjectFile::createELFObjectFile({object_file, "frit"});
  if (!object) {
    fail(Error::Kind::internal, "LLVM failed: {}", llvm::toString(object.takeError()));
  }
  Sections sections;
  RuntimeSymbols symbols;
  llvm::RuntimeDyld linker(sections, symbols);
  if (linker.loadObject(**object) != nullptr) {
    linker.finalizeWithMemoryManagerLocking();
  }
  if (linker.hasError()) {
    fail(Error::Kind::internal, "LLVM failed: {}", linker.getErrorString().str());
  }
  pages_ = sections.pages();
  for (const auto& [name, symbol] : linker.getSymbolTable()) {
    if (symbol.getFlags().isExported()) {
      addresses_.emplace(name.str(), linker.getSymbolLocalAddress(name));
    }
  }
}

void* Library::address_of(std::string_view name) const {
  const auto found = addresses_.find(name);
  ensure(found != addresses_.end(), "a library has the function that is asked for");
  return found->second;
}

std::shared_ptr<const Library> library_for(std::string_view key,
                                           const std::function<void(Module&)>& write) {
  const auto generate = [&] {
    Module module("frit");
    write(module);
    return object_file(std::move(module));
  };
  const std::string name(key);
  return Libraries::instance().get(
      name, [&] { return cached_on_disk(host_description() + '\n' + name, generate); });
}

}  // namespace frit::codegen::cpu
