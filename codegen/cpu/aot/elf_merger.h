#pragma once

#include <elf.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/base/target.h"

namespace frit::codegen::cpu {

/// Joins object files into one, as `ld -r` would. Kernels can then be compiled one by one, on many
/// threads and through the cache, just as for the JIT. Every symbol is local unless it is exported.
class ElfMerger {
 public:
  using Symbol = std::size_t;
  /// A word of a table: a number, added to the address of a symbol if there is one.
  struct Word {
    std::uint64_t number = 0;
    std::optional<Symbol> address = {};
  };

  explicit ElfMerger(ir::Target::Architecture architecture);

  /// Adds what LLVM made of a module that has one external function, which gets this name.
  Symbol add_function(const std::string& name, std::string_view object_file);
  Symbol add_bytes(std::string name, std::string_view bytes);
  Symbol add_table(std::string name, std::span<const Word> words);
  /// A symbol that another file defines.
  Symbol imported(const std::string& name);
  void export_symbol(Symbol symbol);

  [[nodiscard]] std::string object_file() const;

 private:
  enum Part : std::uint8_t { code, constants, tables, part_count };
  struct Relocation {
    std::uint64_t offset;
    std::uint32_t type;
    Symbol symbol;
    std::int64_t addend;
  };
  struct Section {
    std::string bytes;
    std::uint64_t alignment = 8;
    std::vector<Relocation> relocations;
  };
  struct Place {
    Part part;
    std::uint64_t offset;
  };
  struct Definition {
    std::string name;
    /// None for an import.
    std::optional<Place> place;
    std::uint64_t size = 0;
    int type = STT_NOTYPE;
    bool is_global = false;
  };

  Place append(Part part, std::string_view bytes, std::uint64_t alignment);
  Symbol define(Definition definition);

  bool is_x86_;
  std::array<Section, part_count> sections_;
  std::vector<Definition> symbols_;
  std::map<std::string, Symbol> imports_;
};

}  // namespace frit::codegen::cpu
