#include "codegen/cpu/aot/elf_merger.h"

#include <algorithm>

#include "ir/base/fail.h"

namespace frit::codegen::cpu {
namespace {

template <class Record>
std::vector<Record> records_in(std::string_view bytes) {
  std::vector<Record> records(bytes.size() / sizeof(Record));
  std::ranges::copy(bytes, reinterpret_cast<char*>(records.data()));
  return records;
}

template <class Record>
std::string_view bytes_of(const Record& record) {
  return {reinterpret_cast<const char*>(&record), sizeof record};
}

void align(std::string& bytes, std::uint64_t alignment) {
  bytes.append(-bytes.size() % std::max<std::uint64_t>(alignment, 1), '\0');
}

/// Returns where the name starts in the table.
std::uint32_t add_name(std::string& table, std::string_view name) {
  const auto start = static_cast<std::uint32_t>(table.size());
  table.append(name).push_back('\0');
  return start;
}

/// Lays out a relocatable file. Its sections count from 1, in the order in which they are added.
class ElfWriter {
 public:
  void add(std::string_view name, std::string_view bytes, Elf64_Shdr header) {
    header.sh_name = add_name(names_, name);
    place(bytes, header);
  }

  std::string finish(Elf64_Half machine) && {
    const std::uint32_t name = add_name(names_, ".shstrtab");
    place(names_, {.sh_name = name, .sh_type = SHT_STRTAB, .sh_addralign = 1});
    align(file_, alignof(Elf64_Shdr));
    const Elf64_Ehdr header{
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_REL,
        .e_machine = machine,
        .e_version = EV_CURRENT,
        .e_shoff = file_.size(),
        .e_ehsize = sizeof(Elf64_Ehdr),
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = static_cast<Elf64_Half>(headers_.size()),
        .e_shstrndx = static_cast<Elf64_Half>(headers_.size() - 1)};
    file_.replace(0, sizeof header, bytes_of(header));
    for (const Elf64_Shdr& section : headers_) {
      file_ += bytes_of(section);
    }
    return std::move(file_);
  }

 private:
  void place(std::string_view bytes, Elf64_Shdr header) {
    align(file_, header.sh_addralign);
    header.sh_offset = file_.size();
    header.sh_size = bytes.size();
    headers_.push_back(header);
    file_ += bytes;
  }

  std::string file_ = std::string(sizeof(Elf64_Ehdr), '\0');
  std::string names_ = std::string(1, '\0');
  std::vector<Elf64_Shdr> headers_ = {Elf64_Shdr{}};
};

}  // namespace

ElfMerger::ElfMerger(ir::Target::Architecture architecture)
    : is_x86_(architecture == ir::Target::Architecture::x86_64) {}

ElfMerger::Place ElfMerger::append(Part part, std::string_view bytes, std::uint64_t alignment) {
  Section& section = sections_[part];
  section.alignment = std::max(section.alignment, alignment);
  align(section.bytes, alignment);
  const Place place{part, section.bytes.size()};
  section.bytes += bytes;
  return place;
}

ElfMerger::Symbol ElfMerger::define(Definition definition) {
  symbols_.push_back(std::move(definition));
  return symbols_.size() - 1;
}

ElfMerger::Symbol ElfMerger::add_function(const std::string& name, std::string_view object_file) {
  const Elf64_Ehdr file = records_in<Elf64_Ehdr>(object_file.substr(0, sizeof(Elf64_Ehdr))).at(0);
  const auto headers =
      records_in<Elf64_Shdr>(object_file.substr(file.e_shoff, file.e_shnum * sizeof(Elf64_Shdr)));
  const auto contents = [&](const Elf64_Shdr& header) {
    return object_file.substr(header.sh_offset, header.sh_size);
  };

  // Each function starts a cache line, as it does in the JIT's pages.
  constexpr std::uint64_t code_alignment = 64;
  std::vector<std::optional<Place>> places;
  for (const Elf64_Shdr& header : headers) {
    std::optional<Place>& place = places.emplace_back();
    if ((header.sh_flags & SHF_ALLOC) == 0) {
      continue;
    }
    ensure(header.sh_type != SHT_NOBITS, "generated code has no variables");
    if ((header.sh_flags & SHF_EXECINSTR) != 0) {
      place = append(code, contents(header), std::max(header.sh_addralign, code_alignment));
    } else {
      const Part part = (header.sh_flags & SHF_WRITE) != 0 ? tables : constants;
      place = append(part, contents(header), header.sh_addralign);
    }
  }

  const Elf64_Shdr& table = *std::ranges::find(headers, SHT_SYMTAB, &Elf64_Shdr::sh_type);
  const char* const names = contents(headers.at(table.sh_link)).data();
  std::optional<Symbol> function;
  std::vector<std::optional<Symbol>> symbols;
  for (const Elf64_Sym& symbol : records_in<Elf64_Sym>(contents(table))) {
    std::optional<Symbol>& own = symbols.emplace_back();
    const bool is_global = ELF64_ST_BIND(symbol.st_info) != STB_LOCAL;
    if (symbol.st_shndx == SHN_UNDEF && is_global) {
      own = imported(names + symbol.st_name);
    } else if (symbol.st_shndx < places.size() && places[symbol.st_shndx]) {
      const auto [part, start] = *places[symbol.st_shndx];
      const int type = ELF64_ST_TYPE(symbol.st_info) == STT_FUNC ? STT_FUNC : STT_NOTYPE;
      own = define({is_global ? name : names + symbol.st_name, Place{part, start + symbol.st_value},
                    symbol.st_size, type});
      function = is_global ? own : function;
    }
  }

  for (const Elf64_Shdr& header : headers) {
    if (header.sh_type != SHT_RELA || !places.at(header.sh_info)) {
      continue;
    }
    const auto [part, start] = *places[header.sh_info];
    for (const Elf64_Rela& each : records_in<Elf64_Rela>(contents(header))) {
      sections_[part].relocations.push_back(
          {start + each.r_offset, static_cast<std::uint32_t>(ELF64_R_TYPE(each.r_info)),
           symbols.at(ELF64_R_SYM(each.r_info)).value(), each.r_addend});
    }
  }
  return function.value();
}

ElfMerger::Symbol ElfMerger::add_bytes(std::string name, std::string_view bytes) {
  return define({std::move(name), append(constants, bytes, 1), bytes.size(), STT_OBJECT});
}

ElfMerger::Symbol ElfMerger::add_table(std::string name, std::span<const Word> words) {
  constexpr std::uint64_t word_bytes = 8;
  const Place start = append(tables, "", word_bytes);
  const std::uint32_t absolute = is_x86_ ? R_X86_64_64 : R_AARCH64_ABS64;
  for (const auto& [number, address] : words) {
    const Place place = append(tables, bytes_of(number), word_bytes);
    if (address) {
      sections_[tables].relocations.push_back(
          {place.offset, absolute, *address, static_cast<std::int64_t>(number)});
    }
  }
  return define({std::move(name), start, words.size() * word_bytes, STT_OBJECT});
}

ElfMerger::Symbol ElfMerger::imported(const std::string& name) {
  if (!imports_.contains(name)) {
    imports_[name] = define({.name = name, .is_global = true});
  }
  return imports_[name];
}

void ElfMerger::export_symbol(Symbol symbol) {
  symbols_.at(symbol).is_global = true;
}

std::string ElfMerger::object_file() const {
  // ELF wants a null symbol, then the local ones, and then the global ones.
  std::string names(1, '\0');
  std::string table(sizeof(Elf64_Sym), '\0');
  std::vector<std::uint64_t> numbers(symbols_.size());
  const auto add_symbols = [&](bool are_global) {
    for (Symbol symbol = 0; symbol < symbols_.size(); ++symbol) {
      if (const auto& [name, place, size, type, is_global] = symbols_[symbol];
          is_global == are_global) {
        numbers[symbol] = table.size() / sizeof(Elf64_Sym);
        const int binding = is_global ? STB_GLOBAL : STB_LOCAL;
        table += bytes_of(
            Elf64_Sym{.st_name = add_name(names, name),
                      .st_info = static_cast<unsigned char>(ELF64_ST_INFO(binding, type)),
                      .st_shndx = static_cast<Elf64_Section>(place ? place->part + 1 : SHN_UNDEF),
                      .st_value = place ? place->offset : 0,
                      .st_size = size});
      }
    }
    return static_cast<std::uint32_t>(table.size() / sizeof(Elf64_Sym));
  };
  const std::uint32_t first_global = add_symbols(false);
  add_symbols(true);

  constexpr std::array<std::string_view, part_count> part_names{".text", ".rodata", ".data.rel.ro"};
  constexpr std::array<std::uint64_t, part_count> flags{SHF_EXECINSTR, 0, SHF_WRITE};
  constexpr std::uint32_t table_number = part_count + 1;
  ElfWriter writer;
  for (std::size_t part = 0; part < part_count; ++part) {
    writer.add(part_names[part], sections_[part].bytes,
               {.sh_type = SHT_PROGBITS,
                .sh_flags = SHF_ALLOC | flags[part],
                .sh_addralign = sections_[part].alignment});
  }
  writer.add(".symtab", table,
             {.sh_type = SHT_SYMTAB,
              .sh_link = table_number + 1,
              .sh_info = first_global,
              .sh_addralign = alignof(Elf64_Sym),
              .sh_entsize = sizeof(Elf64_Sym)});
  writer.add(".strtab", names, {.sh_type = SHT_STRTAB, .sh_addralign = 1});
  for (std::uint32_t part = 0; part < part_count; ++part) {
    std::string records;
    for (const auto& [offset, type, symbol, addend] : sections_[part].relocations) {
      records += bytes_of(Elf64_Rela{offset, ELF64_R_INFO(numbers[symbol], type), addend});
    }
    writer.add(fmt::format(".rela{}", part_names[part]), records,
               {.sh_type = SHT_RELA,
                .sh_flags = SHF_INFO_LINK,
                .sh_link = table_number,
                .sh_info = part + 1,
                .sh_addralign = alignof(Elf64_Rela),
                .sh_entsize = sizeof(Elf64_Rela)});
  }
  // Without this, the linker would make the stack executable.
  writer.add(".note.GNU-stack", "", {.sh_type = SHT_PROGBITS, .sh_addralign = 1});
  return std::move(writer).finish(is_x86_ ? EM_X86_64 : EM_AARCH64);
}

}  // namespace frit::codegen::cpu
