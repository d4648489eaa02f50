#include "codegen/cpu/jit/machine.h"

#include <llvm/Config/llvm-config.h>
#include <llvm/ExecutionEngine/Orc/JITTargetMachineBuilder.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include <cstdlib>
#include <fstream>

#include "ir/base/fail.h"

namespace frit::codegen::cpu {
namespace {

using Builder = llvm::orc::JITTargetMachineBuilder;
using Feature = ir::Target::Feature;

template <class T>
T checked(llvm::Expected<T> result) {
  if (!result) {
    fail(Error::Kind::internal, "LLVM failed: {}", llvm::toString(result.takeError()));
  }
  return std::move(*result);
}

Builder describe_host() {
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
  Builder host = checked(Builder::detectHost());
  // Kernels arrive with their vectors interleaved, which the scheduler would undo to save
  // registers.
  std::vector options{"frit", "-enable-misched=false"};
  if (host.getTargetTriple().isX86()) {
    options.push_back("-x86-asm-syntax=intel");
  }
  llvm::cl::ParseCommandLineOptions(static_cast<int>(options.size()), options.data());
  return host;
}

/// Registers the backend of the architecture that is not the host's. Only `frit build` needs it.
void add_foreign_backend() {
#if defined(FRIT_CROSS_BACKEND) && defined(__x86_64__)
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
#else
  fail(Error::Kind::unsupported,
       "this build of frit makes code only for its own architecture; FRIT_CROSS_BACKEND adds "
       "AArch64 to a build for x86-64");
#endif
}

/// The features imply a whole level of x86-64, as runtime/aot/processor.cpp checks.
Builder describe_processors(const ir::Target& target) {
  if (target.architecture != host_target().architecture) {
    static std::once_flag once;
    std::call_once(once, add_foreign_backend);
  }
  if (target.architecture == ir::Target::Architecture::aarch64) {
    Builder builder(llvm::Triple("aarch64-unknown-linux-gnu"));
    builder.setCPU("generic").addFeatures({"+neon"});
    return builder;
  }
  Builder builder(llvm::Triple("x86_64-unknown-linux-gnu"));
  builder.setCPU("x86-64");
  const auto add = [&](Feature feature, const char* level, const std::vector<std::string>& names) {
    if (target.has(feature)) {
      builder.setCPU(std::max<std::string>(builder.getCPU(), level)).addFeatures(names);
    }
  };
  add(Feature::avx2, "x86-64-v3", {"+avx"});
  add(Feature::avx_vnni, "x86-64-v3", {"+avx", "+avxvnni"});
  add(Feature::avx512, "x86-64-v4", {"+avx512bw"});
  add(Feature::avx512_bf16, "x86-64-v4", {"+avx512bw", "+avx512bf16"});
  add(Feature::avx512_vnni, "x86-64-v4", {"+avx512bw", "+avx512vnni"});
  return builder;
}

bool has_x86_feature(const Builder& host, const char* feature) {
  return host.getTargetTriple().isX86() &&
         llvm::is_contained(host.getFeatures().getFeatures(), feature);
}

/// The C library would give the sum over a socket, of which an AMD core sees a small part.
std::int64_t cache_bytes(int index, std::int64_t otherwise) {
  std::int64_t kibibytes = 0;
  std::ifstream(fmt::format("/sys/devices/system/cpu/cpu0/cache/index{}/size", index)) >> kibibytes;
  return kibibytes > 0 ? kibibytes << 10 : otherwise;
}

ir::Target detect_processor(const Builder& host) {
  using enum ir::Target::Architecture;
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

}  // namespace

struct Machine::Specification {
  explicit Specification(Builder processors) : builder(std::move(processors)) {
    builder.setCodeGenOptLevel(llvm::CodeGenOptLevel::Default);
    builder.setRelocationModel(llvm::Reloc::PIC_);
    builder.setCodeModel(llvm::CodeModel::Small);
    builder.getOptions().AllowFPOpFusion = llvm::FPOpFusion::Strict;
  }

  Builder builder;
};

Machine::Machine()
    : specification_(std::make_unique<Specification>(describe_host())),
      processor_(detect_processor(specification_->builder)),
      target_(choose_target(processor_)) {
  describe();
}

Machine::Machine(const ir::Target& target)
    : specification_(std::make_unique<Specification>(describe_processors(target))),
      processor_(target),
      target_(target) {
  if (target == host().processor_) {
    tuning_ = host().specification_->builder.getCPU();
  }
  describe();
}

Machine::~Machine() = default;

void Machine::describe() {
  const Builder& builder = specification_->builder;
  description_ =
      fmt::format("LLVM {} {} {} {} {} {}", LLVM_VERSION_STRING, builder.getTargetTriple().str(),
                  builder.getCPU(), tuning_, builder.getFeatures().getString(), to_string(target_));
}

const Machine& Machine::host() {
  // Never destroyed, because compiled functions in users' statics may outlive ours.
  static const auto* const machine = new Machine;
  return *machine;
}

unsigned Machine::narrowest_masked_bytes() const {
  constexpr unsigned wider_than_any = 32;
  if (has_x86_feature(specification_->builder, "+avx512bw")) {
    return 1;
  }
  return has_x86_feature(specification_->builder, "+avx") ? 4 : wider_than_any;
}

std::shared_ptr<llvm::TargetMachine> Machine::borrow() const {
  std::unique_ptr<llvm::TargetMachine> machine;
  {
    const std::scoped_lock lock(mutex_);
    if (idle_.empty()) {
      idle_.push_back(checked(specification_->builder.createTargetMachine()));
    }
    machine = std::move(idle_.back());
    idle_.pop_back();
  }
  return {machine.release(), [this](llvm::TargetMachine* lent) {
            const std::scoped_lock lock(mutex_);
            idle_.emplace_back(lent);
          }};
}

}  // namespace frit::codegen::cpu
