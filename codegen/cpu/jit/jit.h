#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "codegen/cpu/jit/machine.h"

namespace llvm {
class LLVMContext;
class Module;
}  // namespace llvm

namespace frit::codegen::cpu {

/// An LLVM module with a context of its own, so that threads can each build one. It may call the C
/// and math libraries and hold constants, but no variables.
class Module {
 public:
  explicit Module(std::string_view name, const Machine& processors = Machine::host());
  Module(Module&&) noexcept;
  Module& operator=(Module&&) = delete;
  ~Module();

  [[nodiscard]] const Machine& machine() const { return *machine_; }
  [[nodiscard]] llvm::LLVMContext& context() const { return *context_; }
  llvm::Module& operator*() const { return *module_; }
  llvm::Module* operator->() const { return module_.get(); }

 private:
  const Machine* machine_;
  std::unique_ptr<llvm::LLVMContext> context_;
  std::unique_ptr<llvm::Module> module_;
};

/// The machine code of one module, ready to run. It is freed when this is dropped.
class Library {
 public:
  explicit Library(std::string_view object_file);

  /// The address of a function with external linkage: `find<KernelFunction>("kernel")`.
  template <class Pointer>
  [[nodiscard]] Pointer find(std::string_view name) const {
    return reinterpret_cast<Pointer>(address_of(name));
  }

 private:
  [[nodiscard]] void* address_of(std::string_view name) const;

  std::shared_ptr<void> pages_;
  std::map<std::string, void*, std::less<>> addresses_;
};

using Writer = std::function<void(Module&)>;

/// Verifies, optimises and compiles what `write` puts in a module. Floating operations are never
/// contracted. `write` runs only if the disk cache has no code for the key, so the key must spell
/// out all that it reads, apart from the machine.
std::string object_file(std::string_view key, const Writer& write, const Machine& machine);

/// The same for the host, loaded, and shared with all in this process that ask for the key. Any
/// number of threads may ask at once.
std::shared_ptr<const Library> library_for(std::string_view key, const Writer& write);

/// Whether the module's machine loads and stores vectors of such elements under a mask in one
/// instruction.
bool masks_elements_of(const llvm::Module& module, std::size_t bytes);

/// The optimised IR and the assembly of a module.
std::string optimized_text(Module module);
std::string assembly_text(Module module);

}  // namespace frit::codegen::cpu
