#include <fmt/core.h>

#include "ir/sizes/sym_atoms.h"

namespace frit::ir {
namespace {

std::string operand_text(const SymInt& value) {
  const Atom* atom = value.as_atom();
  const bool is_single = value.is_constant() || (atom && atom->kind != Atom::Kind::quotient);
  return is_single ? to_string(value) : fmt::format("({})", to_string(value));
}

std::string atom_text(const Atom& atom) {
  switch (atom.kind) {
    case Atom::Kind::symbol:
      return fmt::format("s{}", atom.id);
    case Atom::Kind::axis:
      return fmt::format("i{}", atom.id);
    case Atom::Kind::indirect:
      return fmt::format("v{}", atom.id);
    case Atom::Kind::quotient:
      return fmt::format("{}/{}", operand_text(atom.left), operand_text(atom.right));
    default:
      return fmt::format("{}({}, {})", atom.kind == Atom::Kind::min ? "min" : "max",
                         to_string(atom.left), to_string(atom.right));
  }
}

void append_term(std::string& text, const Term& term) {
  const bool negative = term.coefficient < 0;
  if (text.empty()) {
    text = negative ? "-" : "";
  } else {
    text += negative ? " - " : " + ";
  }
  const std::string magnitude = std::to_string(term.coefficient).substr(negative ? 1 : 0);
  std::string body = magnitude != "1" || term.factors.empty() ? magnitude : "";
  const bool stands_alone = term.coefficient == 1 && term.factors.size() == 1;
  for (const AtomPtr& factor : term.factors) {
    body += body.empty() ? "" : "*";
    body += stands_alone ? atom_text(*factor) : operand_text(from_atom(factor));
  }
  text += body;
}

}  // namespace

std::string to_string(const SymInt& value) {
  std::string text;
  for (const Term& term : value.terms()) {
    append_term(text, term);
  }
  if (value.constant() != 0 || value.is_constant()) {
    append_term(text, {value.constant(), {}});
  }
  return text;
}

std::string to_string(std::span<const SymInt> shape) {
  std::string text;
  for (const SymInt& size : shape) {
    text += (text.empty() ? "" : ", ") + to_string(size);
  }
  return fmt::format("[{}]", text);
}

}  // namespace frit::ir
