#include "codegen/cpu/aot/program_object.h"

#include <fmt/core.h>

#include "codegen/cpu/aot/elf_merger.h"
#include "codegen/cpu/emit/kernel.h"
#include "codegen/cpu/microkernels/microkernels.h"
#include "codegen/cpu/workers.h"
#include "ir/base/environment.h"
#include "runtime/core/fork.h"
#include "runtime/cpu/custom_calls.h"
#include "runtime/cpu/library_calls.h"

namespace frit::codegen::cpu {

std::vector<std::size_t> ProgramObject::add(const ir::Program& program) {
  std::vector<std::size_t> positions;
  positions.reserve(program.kernels.size());
  for (const auto& nest : program.kernels) {
    positions.push_back(
        add_function("kernel", ir::in_standard_environment([&] { return to_string(*nest); }),
                     [nest](Module& module) { emit_kernel(module, "kernel", *nest); }));
  }
  add_library_calls(program.steps);
  return positions;
}

std::size_t ProgramObject::add_function(const char* kind, std::string key, Writer write) {
  const auto [known, is_new] = positions_.try_emplace(key, functions_.size());
  if (is_new) {
    functions_.push_back(
        {fmt::format("{}{}", kind, functions_.size()), std::move(key), std::move(write)});
  }
  return known->second;
}

/// Preparing a library call asks for every microkernel that it could need, so this takes notes.
void ProgramObject::add_library_calls(const ir::Steps& steps) {
  const auto note = [this](const runtime::MicrokernelName& name) {
    auto [key, write] = source_of(name, machine_.target(), machine_);
    microkernels_[number_of(name)] = add_function("microkernel", std::move(key), std::move(write));
    return runtime::LoadedMicrokernel{[] {}};
  };
  const runtime::MicrokernelTables tables(machine_.target(), note);
  const runtime::MachineCode code{.microkernels = &tables,
                                  .fft = &runtime::frit_fft_library,
                                  .linalg = &runtime::frit_linalg_library};
  ir::for_each_leaf(steps, [&](const ir::Step& step) {
    if (const auto* call = std::get_if<ir::LibraryCall>(&step)) {
      prepare_library_call(*call, code);
      if (const auto* custom = std::get_if<ir::CustomCall>(&call->work)) {
        (runtime::is_fft(*custom) ? calls_fft_ : calls_linalg_) = true;
      }
    }
  });
}

std::vector<runtime::aot::Microkernel> ProgramObject::microkernels() const {
  std::vector<runtime::aot::Microkernel> all;
  all.reserve(microkernels_.size());
  for (const auto& [number, function] : microkernels_) {
    all.push_back({number, function});
  }
  return all;
}

std::string ProgramObject::object_file(const std::string& symbol,
                                       const runtime::aot::Description& description,
                                       int threads) const {
  std::vector<std::string> objects(functions_.size());
  compile_each(objects.size(), threads, [&](std::size_t number) {
    const Function& function = functions_[number];
    const runtime::ForkDelay delay;
    objects[number] = ir::in_standard_environment(
        [&] { return cpu::object_file(function.key, function.write, machine_); });
  });

  using Word = ElfMerger::Word;
  ElfMerger merger(machine_.target().architecture);
  std::vector<Word> addresses(objects.size());
  for (std::size_t number = 0; number < objects.size(); ++number) {
    addresses[number].address = merger.add_function(functions_[number].name, objects[number]);
  }
  const auto library = [&](bool is_called, const char* name) {
    return is_called ? Word{.address = merger.imported(name)} : Word{};
  };
  const std::string encoded = encode(description);
  const std::array fields{Word{runtime::aot::runtime_id()},
                          Word{.address = merger.add_bytes("description", encoded)},
                          Word{encoded.size()},
                          Word{.address = merger.add_table("functions", addresses)},
                          library(calls_fft_, "frit_fft_library"),
                          library(calls_linalg_, "frit_linalg_library")};
  static_assert(sizeof(frit_program) == sizeof(std::uint64_t) * fields.size());
  merger.export_symbol(merger.add_table(symbol, fields));
  return merger.object_file();
}

}  // namespace frit::codegen::cpu
