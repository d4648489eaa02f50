#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "frontend/compile/variant_cache.h"

namespace frit::frontend {

/// The text of one stage: graph, decomposed, loops, llvm, asm, json, dot, cuda, hip or ptx.
std::string dump_stage(const Variant& variant, std::string_view stage);
/// The same of the newest variant, or the stage html, which is a page about all of them.
std::string dump_stage(const VariantCache& cache, std::string_view stage);

/// Gives a new scope the variant's symbols, and so many of its guards.
void restore_symbols(const Variant& variant, std::size_t guards, ir::SymbolScope& scope);

/// A new folder under FRIT_DUMP_DIR for one compile. If that is not set, nothing is written.
class DumpFolder {
 public:
  DumpFolder();

  void write_stages(const Variant& variant, std::initializer_list<std::string_view> names) const;
  void write_pass(std::string_view pass, const ir::Graph& graph);
  void write_loops(const ir::Program& program) const;
  void write_llvm(const ir::Program& program) const;

 private:
  std::string path_;
  int passes_ = 0;
};

}  // namespace frit::frontend
