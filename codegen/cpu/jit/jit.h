#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "ir/base/target.h"

namespace llvm {
class LLVMContext;
class Module;
}  // namespace llvm

namespace frit::codegen::cpu {

/// An LLVM module for the host, with a context of its own, so that threads can each build one. It
/// may call the C and math libraries and hold constants, but no variables.
class Module {
 public:
  explicit Module(std::string_view name);
  Module(Module&&) noexcept;
  Module& operator=(Module&&) = delete;
  ~Module();

  [[nodiscard]] llvm::LLVMContext& context() const { return *context_; }
  llvm::Module& operator*() const { return *module_; }
  llvm::Module* operator->() const { return module_.get(); }

 private:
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

/// The code that `write` puts in a module. `write` runs only if neither this process nor the disk
/// cache has code for the key, so the key must spell out all that it reads, apart from the host.
/// Any number of threads may ask at once.
std::shared_ptr<const Library> library_for(std::string_view key,
                                           const std::function<void(Module&)>& write);

/// The processor that this process runs on, unless FRIT_TARGET asks for another one's schedules.
ir::Target host_target();

/// Whether this process can really execute such instructions, whatever the target says.
bool processor_has(ir::Target::Feature feature);

/// All that decides the code of a module but the module: LLVM's version and the processor.
const std::string& host_description();

/// Whether the host loads and stores vectors of such elements under a mask in one instruction.
bool host_masks_elements_of(std::size_t bytes);

/// Verifies, optimises and compiles a module. Floating operations are never contracted.
std::string object_file(Module module);
/// The optimised IR and the assembly of the same.
std::string optimized_text(Module module);
std::string assembly_text(Module module);

}  // namespace frit::codegen::cpu
