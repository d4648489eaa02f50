#include "frontend/compile/dump.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <filesystem>

#include "codegen/cpu/compiler.h"
#include "frontend/compile/gpu_dump.h"
#include "frontend/trace/subgraph.h"
#include "ir/base/fail.h"
#include "ir/format/graph_dot.h"
#include "ir/format/graph_text.h"
#include "runtime/io/file.h"

namespace frit::frontend {
namespace {

std::string graph_with_guards(const Variant& variant) {
  std::string text = to_string(variant.traced.graph);
  for (const ir::Guard& guard : variant.traced.guards) {
    text += fmt::format("guard {}\n", to_string(guard));
  }
  return text;
}

const ir::Program& cpu_program(const Variant& variant) {
  if (variant.device.is_gpu()) {
    fail(Error::Kind::argument, "dump: this stage is the CPU's, but the function runs on {}",
         to_string(variant.device));
  }
  return variant.program();
}

struct Stage {
  std::string_view name;
  std::string_view file;
  std::string (*text)(const Variant& variant);
};

constexpr std::array<Stage, 7> stages = {{
    {"graph", "graph.txt", graph_with_guards},
    {"decomposed", "decomposed.txt", [](const Variant& of) { return to_string(of.decomposed); }},
    {"loops", "loops.txt", [](const Variant& of) { return to_string(of.program()); }},
    {"llvm", "kernels.ll",
     [](const Variant& of) { return codegen::cpu::llvm_text(cpu_program(of)); }},
    {"asm", "kernels.s",
     [](const Variant& of) { return codegen::cpu::assembly_text(cpu_program(of)); }},
    {"json", "graph.json", [](const Variant& of) { return to_json(of.traced); }},
    {"dot", "graph.dot", [](const Variant& of) { return to_dot(of.traced.graph); }},
}};

const Stage& stage_named(std::string_view name) {
  const auto* stage = std::ranges::find(stages, name, &Stage::name);
  if (stage == stages.end()) {
    fail(Error::Kind::argument,
         "dump: there is no stage '{}'; the stages are graph, decomposed, loops, llvm, asm, json, "
         "dot, html, cuda, hip and ptx",
         name);
  }
  return *stage;
}

int& mutings() {
  thread_local int count = 0;
  return count;
}

}  // namespace

std::string dump_stage(const Variant& variant, std::string_view stage) {
  // Code is generated again, and must see the estimates that it saw the first time.
  const GraphScope scope(variant.traced.symbols, variant.guards, variant.traced.exact_layouts);
  std::optional<std::string> text = dump_gpu_stage(variant, stage);
  return text ? std::move(*text) : stage_named(stage).text(variant);
}

DumpFolder::Muted::Muted() {
  ++mutings();
}

DumpFolder::Muted::~Muted() {
  --mutings();
}

DumpFolder::DumpFolder() {
  const char* root = std::getenv("FRIT_DUMP_DIR");
  if (root == nullptr || *root == '\0' || mutings() > 0) {
    return;
  }
  static std::atomic<int> compiles = 0;
  std::error_code error;
  do {
    path_ = fmt::format("{}/{}-{:03}", root, getpid(), compiles++);
  } while (!std::filesystem::create_directories(path_, error) && !error);
  if (error) {
    fail(Error::Kind::io, "FRIT_DUMP_DIR: cannot create {}: {}", path_, error.message());
  }
}

void DumpFolder::write_stages(const Variant& variant,
                              std::initializer_list<std::string_view> names) const {
  if (path_.empty()) {
    return;
  }
  for (const std::string_view name : names) {
    runtime::write_text(fmt::format("{}/{}", path_, stage_named(name).file),
                        dump_stage(variant, name));
  }
}

void DumpFolder::write_pass(std::string_view pass, const std::function<std::string()>& text) {
  if (!path_.empty()) {
    runtime::write_text(fmt::format("{}/pass-{}-{}.txt", path_, ++passes_, pass), text());
  }
}

void DumpFolder::write_loops(const ir::Program& program) const {
  if (!path_.empty()) {
    runtime::write_text(fmt::format("{}/{}", path_, stage_named("loops").file), to_string(program));
  }
}

void DumpFolder::write_llvm(const ir::Program& program) const {
  if (!path_.empty()) {
    runtime::write_text(fmt::format("{}/{}", path_, stage_named("llvm").file),
                        codegen::cpu::llvm_text(program));
  }
}

}  // namespace frit::frontend
