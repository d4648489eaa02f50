#include "codegen/cpu/jit/jit.h"

#include <llvm/Config/llvm-config.h>
#include <llvm/ExecutionEngine/Orc/JITTargetMachineBuilder.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/PassInfo.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/InstCombine/InstCombine.h>
#include <llvm/Transforms/Scalar/EarlyCSE.h>
#include <llvm/Transforms/Scalar/LICM.h>
#include <llvm/Transforms/Scalar/LoopPassManager.h>
#include <llvm/Transforms/Scalar/SROA.h>
#include <llvm/Transforms/Scalar/SimplifyCFG.h>

#include <cstdlib>
#include <fstream>
#include <mutex>
#include <vector>

#include "ir/base/fail.h"

namespace frit::codegen::cpu {
namespace {

namespace orc = llvm::orc;

void check(llvm::Error error) {
  if (error) {
    fail(Error::Kind::internal, "LLVM failed: {}", llvm::toString(std::move(error)));
  }
}

template <class T>
T checked(llvm::Expected<T> result) {
  check(result.takeError());
  return std::move(*result);
}

orc::JITTargetMachineBuilder describe_host() {
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
  orc::JITTargetMachineBuilder host = checked(orc::JITTargetMachineBuilder::detectHost());
  // Kernels arrive with their vectors interleaved, which the scheduler would undo to save
  // registers.
  std::vector options{"frit", "-enable-misched=false"};
  if (host.getTargetTriple().isX86()) {
    options.push_back("-x86-asm-syntax=intel");
  }
  llvm::cl::ParseCommandLineOptions(static_cast<int>(options.size()), options.data());
  host.setCodeGenOptLevel(llvm::CodeGenOptLevel::Default);
  host.setRelocationModel(llvm::Reloc::PIC_);
  host.setCodeModel(llvm::CodeModel::Small);
  host.getOptions().AllowFPOpFusion = llvm::FPOpFusion::Strict;
  return host;
}

bool has_x86_feature(const orc::JITTargetMachineBuilder& host, const char* feature) {
  return host.getTargetTriple().isX86() &&
         llvm::is_contained(host.getFeatures().getFeatures(), feature);
}

/// The C library would give the sum over a socket, of which an AMD core sees a small part.
std::int64_t cache_bytes(int index, std::int64_t otherwise) {
  std::int64_t kibibytes = 0;
  std::ifstream(fmt::format("/sys/devices/system/cpu/cpu0/cache/index{}/size", index)) >> kibibytes;
  return kibibytes > 0 ? kibibytes << 10 : otherwise;
}

ir::Target detect_processor(const orc::JITTargetMachineBuilder& host) {
  using enum ir::Target::Architecture;
  using Feature = ir::Target::Feature;
  const auto has = [&](const char* feature) { return has_x86_feature(host, feature); };
  ir::Target target{.architecture = host.getTargetTriple().isX86() ? x86_64 : aarch64};
  const bool has_avx512 =
      has("+avx512f") && has("+avx512vl") && has("+avx512bw") && has("+avx512dq");
  target.set(Feature::avx2, has("+avx2"));
  target.set(Feature::avx512, has_avx512);
  target.set(Feature::avx512_bf16, has_avx512 && has("+avx512bf16"));
  target.set(Feature::avx512_vnni, has_avx512 && has("+avx512vnni"));
  target.set(Feature::avx_vnni, has("+avxvnni"));
  target.vector_bytes = has_avx512 ? 64 : (has("+avx") ? 32 : 16);
  target.l1_bytes = cache_bytes(0, target.l1_bytes);
  target.l2_bytes = cache_bytes(2, target.l2_bytes);
  target.last_level_cache_bytes = cache_bytes(3, target.last_level_cache_bytes);
  return target;
}

/// Any host can run the schedules of any CPU: LLVM splits vectors that are too wide, and
/// instructions that the processor lacks have portable stand-ins.
ir::Target choose_target(const ir::Target& processor) {
  const auto setting = [](const char* name) {
    const char* text = std::getenv(name);
    return std::string(text != nullptr ? text : "");
  };
  const std::string wanted = setting("FRIT_TARGET");
  ir::Target target = wanted.empty() ? processor : ir::parse_target(wanted, processor);
  if (!target.is_cpu()) {
    fail(Error::Kind::argument, "FRIT_TARGET must describe a CPU, got '{}'", wanted);
  }
  if (const std::string bits = setting("FRIT_VECTOR_BITS"); !bits.empty()) {
    if (bits != "128" && bits != "256" && bits != "512") {
      fail(Error::Kind::argument, "FRIT_VECTOR_BITS must be 128, 256 or 512, got '{}'", bits);
    }
    target.vector_bytes = std::stoi(bits) / 8;
  }
  return target;
}

/// The host, and target machines to lend: each serves one thread at a time.
class Backend {
 public:
  struct GiveBack {
    void operator()(llvm::TargetMachine* machine) const {
      Backend& backend = instance();
      const std::scoped_lock lock(backend.mutex_);
      backend.idle_.emplace_back(machine);
    }
  };
  using Machine = std::unique_ptr<llvm::TargetMachine, GiveBack>;

  /// Never destroyed, because compiled functions in users' statics may outlive ours.
  static Backend& instance() {
    static auto* const backend = new Backend;
    return *backend;
  }

  Machine borrow_machine() {
    const std::scoped_lock lock(mutex_);
    if (idle_.empty()) {
      return Machine(checked(host_.createTargetMachine()).release());
    }
    Machine machine(idle_.back().release());
    idle_.pop_back();
    return machine;
  }

  [[nodiscard]] ir::Target processor() const { return processor_; }
  [[nodiscard]] ir::Target target() const { return target_; }
  [[nodiscard]] const std::string& description() const { return description_; }

  [[nodiscard]] bool masks_elements_of(std::size_t bytes) const {
    return bytes < 4 ? has_avx512bw_ : has_avx_;
  }

 private:
  orc::JITTargetMachineBuilder host_ = describe_host();
  ir::Target processor_ = detect_processor(host_);
  ir::Target target_ = choose_target(processor_);
  bool has_avx_ = has_x86_feature(host_, "+avx");
  bool has_avx512bw_ = has_x86_feature(host_, "+avx512bw");
  std::string description_ =
      fmt::format("LLVM {} {} {} {} {}", LLVM_VERSION_STRING, host_.getTargetTriple().str(),
                  host_.getCPU(), host_.getFeatures().getString(), to_string(target_));
  std::mutex mutex_;
  std::vector<std::unique_ptr<llvm::TargetMachine>> idle_;
};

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

void optimize(llvm::Module& module, llvm::TargetMachine& machine) {
  verify(module);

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
  const std::string vector_bits = std::to_string(8 * host_target().vector_bytes);
  llvm::FunctionPassManager passes = short_pipeline();
  for (llvm::Function& function : module) {
    if (!function.isDeclaration()) {
      function.setDoesNotThrow();
      function.addFnAttr("prefer-vector-width", vector_bits);
      function.addFnAttr("min-legal-vector-width", vector_bits);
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

llvm::SmallString<0> emit(llvm::Module& module, llvm::CodeGenFileType type) {
  const Backend::Machine machine = Backend::instance().borrow_machine();
  optimize(module, *machine);

  llvm::SmallString<0> output;
  {
    // Assembly is flushed only when the passes are destroyed.
    llvm::raw_svector_ostream stream(output);
    CodeGenerator passes(module);
    const bool refused = machine->addPassesToEmitFile(passes, stream, nullptr, type);
    ensure(!refused, "LLVM can generate code for the host");
    passes.run(module);
  }
  return output;
}

}  // namespace

ir::Target host_target() {
  return Backend::instance().target();
}

bool processor_has(ir::Target::Feature feature) {
  return Backend::instance().processor().has(feature);
}

Module::Module(std::string_view name)
    : context_(std::make_unique<llvm::LLVMContext>()),
      module_(std::make_unique<llvm::Module>(name, *context_)) {
  const Backend::Machine machine = Backend::instance().borrow_machine();
  // A string in LLVM 19, and a Triple in LLVM 22.
  using Triple = std::remove_cvref_t<decltype(module_->getTargetTriple())>;
  module_->setTargetTriple(Triple(machine->getTargetTriple().str()));
  module_->setDataLayout(machine->createDataLayout());
}

Module::Module(Module&&) noexcept = default;
Module::~Module() = default;

const std::string& host_description() {
  return Backend::instance().description();
}

bool host_masks_elements_of(std::size_t bytes) {
  return Backend::instance().masks_elements_of(bytes);
}

std::string object_file(Module module) {
  return std::string(emit(*module, llvm::CodeGenFileType::ObjectFile));
}

std::string optimized_text(Module module) {
  optimize(*module, *Backend::instance().borrow_machine());
  std::string text;
  llvm::raw_string_ostream stream(text);
  module->print(stream, nullptr);
  return text;
}

std::string assembly_text(Module module) {
  return std::string(emit(*module, llvm::CodeGenFileType::AssemblyFile));
}

}  // namespace frit::codegen::cpu
