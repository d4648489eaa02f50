#include "codegen/cpu/jit/jit.h"

#include <llvm/IR/Constants.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/PassInfo.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/InstCombine/InstCombine.h>
#include <llvm/Transforms/Scalar/EarlyCSE.h>
#include <llvm/Transforms/Scalar/LICM.h>
#include <llvm/Transforms/Scalar/LoopPassManager.h>
#include <llvm/Transforms/Scalar/SROA.h>
#include <llvm/Transforms/Scalar/SimplifyCFG.h>

#include "codegen/disk_cache.h"
#include "ir/base/fail.h"

namespace frit::codegen::cpu {
namespace {

/// The module flag that holds `Machine::narrowest_masked_bytes`.
constexpr const char* masked_bytes_flag = "frit-masked-bytes";

void verify(const llvm::Module& module) {
  std::string problems;
  llvm::raw_string_ostream stream(problems);
  if (llvm::verifyModule(module, &stream)) {
    fail(Error::Kind::internal, "internal error: generated invalid LLVM IR: {}", problems);
  }
}

/// Kernels arrive vectorised, unrolled and mostly hoisted, so little is left to do.
llvm::FunctionPassManager short_pipeline() {
  llvm::FunctionPassManager passes;
  passes.addPass(llvm::SROAPass(llvm::SROAOptions::ModifyCFG));
  passes.addPass(llvm::EarlyCSEPass());
  passes.addPass(llvm::InstCombinePass());
  passes.addPass(llvm::SimplifyCFGPass());
  passes.addPass(llvm::createFunctionToLoopPassAdaptor(llvm::LICMPass(llvm::LICMOptions()),
                                                       /*UseMemorySSA=*/true));
  return passes;
}

void optimize(const Module& module, llvm::TargetMachine& machine) {
  verify(*module);

  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager call_graphs;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, call_graphs, modules);

  // Left alone, LLVM splits 512-bit vectors on processors whose tuning prefers 256.
  const std::string vector_bits = std::to_string(8 * module.machine().target().vector_bytes);
  const std::string& tuning = module.machine().tuning();
  llvm::FunctionPassManager passes = short_pipeline();
  for (llvm::Function& function : *module) {
    if (!function.isDeclaration()) {
      function.setDoesNotThrow();
      function.addFnAttr("prefer-vector-width", vector_bits);
      function.addFnAttr("min-legal-vector-width", vector_bits);
      if (!tuning.empty()) {
        function.addFnAttr("tune-cpu", tuning);
      }
      passes.run(function, functions);
    }
  }
}

/// LLVM's code generator, less what is wrong, or would be wasted on the module.
class CodeGenerator : public llvm::legacy::PassManager {
 public:
  explicit CodeGenerator(const llvm::Module& module)
      : has_plain_addresses_(llvm::any_of(module, [](const llvm::Function& function) {
          return function.hasFnAttribute("frit-plain-addresses");
        })) {}

  void add(llvm::Pass* given) override {
    std::unique_ptr<llvm::Pass> pass(given);
    if (!leaves_out(*pass)) {
      PassManager::add(pass.release());
    }
  }

 private:
  [[nodiscard]] bool leaves_out(const llvm::Pass& pass) const {
    const llvm::PassInfo* info = llvm::Pass::lookupPassInfo(pass.getPassID());
    const llvm::StringRef name = info != nullptr ? info->getPassArgument() : "";
    // It only shortens encodings, and in LLVM 22 it erases AVX-512 masks that are still in use.
    if (name == "x86-compress-evex") {
      return true;
    }
    return has_plain_addresses_ && (name == "loop-reduce" || name == "canon-freeze");
  }

  bool has_plain_addresses_;
};

llvm::SmallString<0> emit(const Module& module, llvm::CodeGenFileType type) {
  const auto machine = module.machine().borrow();
  optimize(module, *machine);

  llvm::SmallString<0> output;
  {
    // Assembly is flushed only when the passes are destroyed.
    llvm::raw_svector_ostream stream(output);
    CodeGenerator passes(*module);
    const bool refused = machine->addPassesToEmitFile(passes, stream, nullptr, type);
    ensure(!refused, "LLVM can generate code for the machine");
    passes.run(*module);
  }
  return output;
}

}  // namespace

Module::Module(std::string_view name, const Machine& processors)
    : machine_(&processors),
      context_(std::make_unique<llvm::LLVMContext>()),
      module_(std::make_unique<llvm::Module>(name, *context_)) {
  const auto machine = processors.borrow();
  // A string in LLVM 19, and a Triple in LLVM 22.
  using Triple = std::remove_cvref_t<decltype(module_->getTargetTriple())>;
  module_->setTargetTriple(Triple(machine->getTargetTriple().str()));
  module_->setDataLayout(machine->createDataLayout());
  module_->addModuleFlag(llvm::Module::Error, masked_bytes_flag,
                         processors.narrowest_masked_bytes());
}

Module::Module(Module&&) noexcept = default;
Module::~Module() = default;

bool masks_elements_of(const llvm::Module& module, std::size_t bytes) {
  llvm::Metadata* const flag = module.getModuleFlag(masked_bytes_flag);
  return bytes >= llvm::mdconst::extract<llvm::ConstantInt>(flag)->getZExtValue();
}

std::string object_file(std::string_view key, const Writer& write, const Machine& machine) {
  return cached_on_disk(fmt::format("{}\n{}", machine.description(), key), [&] {
    Module module("frit", machine);
    write(module);
    return std::string(emit(module, llvm::CodeGenFileType::ObjectFile));
  });
}

std::string optimized_text(Module module) {
  optimize(module, *module.machine().borrow());
  std::string text;
  llvm::raw_string_ostream stream(text);
  module->print(stream, nullptr);
  return text;
}

std::string assembly_text(Module module) {
  return std::string(emit(module, llvm::CodeGenFileType::AssemblyFile));
}

}  // namespace frit::codegen::cpu
