#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace llvm {
class LLVMContext;
class Module;
namespace orc {
class JITDylib;
}
}  // namespace llvm

namespace frit::codegen::cpu {

/// An LLVM module for the host, with a context of its own, so that threads can each build one.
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

/// The machine code of one module, which is freed when this is dropped.
class Library {
 public:
  /// The address of a function with external linkage: `find<KernelFunction>("kernel_0")`.
  template <class Pointer>
  [[nodiscard]] Pointer find(std::string_view name) const {
    return reinterpret_cast<Pointer>(address_of(name));
  }

 private:
  struct Unload {
    void operator()(llvm::orc::JITDylib* dylib) const;
  };

  friend Library link(Module module);
  explicit Library(llvm::orc::JITDylib& dylib) : dylib_(&dylib) {}
  [[nodiscard]] void* address_of(std::string_view name) const;

  std::unique_ptr<llvm::orc::JITDylib, Unload> dylib_;
};

/// Verifies, optimises and compiles a module, which may call the C and math libraries. Floating
/// operations are never contracted. Any number of threads may link at once.
Library link(Module module);

/// The optimised IR and the assembly of what `link` would produce.
std::string optimized_text(Module module);
std::string assembly_text(Module module);

}  // namespace frit::codegen::cpu
