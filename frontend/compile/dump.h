#pragma once

#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>

#include "frontend/compile/variant.h"

namespace frit::frontend {

/// The text of one stage: graph, decomposed, loops, llvm, asm, json, dot, cuda, hip or ptx.
std::string dump_stage(const Variant& variant, std::string_view stage);

/// A new folder under FRIT_DUMP_DIR for one compile. If that is not set, nothing is written.
class DumpFolder {
 public:
  /// While one lives, this thread's compiles write nothing. They are not the user's functions.
  class Muted {
   public:
    Muted();
    ~Muted();
    Muted(const Muted&) = delete;
    Muted& operator=(const Muted&) = delete;
  };

  DumpFolder();

  void write_stages(const Variant& variant, std::initializer_list<std::string_view> names) const;
  void write_pass(std::string_view pass, const std::function<std::string()>& text);
  void write_loops(const ir::Program& program) const;
  void write_llvm(const ir::Program& program) const;

 private:
  std::string path_;
  int passes_ = 0;
};

}  // namespace frit::frontend
