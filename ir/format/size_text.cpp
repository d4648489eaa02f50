#include "ir/format/size_text.h"

#include <algorithm>
#include <charconv>
#include <cstdint>

#include "ir/base/fail.h"
#include "ir/format/json.h"

namespace frit::ir {
namespace {

constexpr std::size_t max_characters = 65536;
constexpr int max_nesting = 64;

bool is_digit(char letter) {
  return letter >= '0' && letter <= '9';
}

bool is_name_letter(char letter) {
  const bool is_ascii_letter = (letter | 0x20) >= 'a' && (letter | 0x20) <= 'z';
  return is_ascii_letter || is_digit(letter) || letter == '_' || (letter & 0x80) != 0;
}

std::string spell_operand(const SymInt& size) {
  const bool is_bare = size.as_atom() != nullptr || (size.is_constant() && size.constant() >= 0);
  return is_bare ? spell(size) : fmt::format("({})", spell(size));
}

std::string spell_atom(const Atom& atom) {
  switch (atom.kind) {
    case Atom::Kind::symbol:
      return fmt::format("s{}", atom.id);
    case Atom::Kind::quotient:
      return fmt::format("({} // {})", spell_operand(atom.left), spell_operand(atom.right));
    case Atom::Kind::min:
      return fmt::format("min({}, {})", spell(atom.left), spell(atom.right));
    case Atom::Kind::max:
      return fmt::format("max({}, {})", spell(atom.left), spell(atom.right));
    default:
      fail(Error::Kind::internal, "internal error: a graph's sizes hold a loop index");
  }
}

void append_term(std::string& sum, std::string term) {
  if (sum.empty()) {
    sum = std::move(term);
  } else if (term.starts_with('-') && !term.starts_with(std::to_string(INT64_MIN))) {
    sum += " - " + term.substr(1);
  } else {
    sum += " + " + term;
  }
}

class Parser {
 public:
  Parser(std::string_view text, const SymbolNames& symbols)
      : text_(text), rest_(text), symbols_(symbols) {
    if (text.size() > max_characters) {
      refuse_size(fmt::format("is longer than {} characters", max_characters));
    }
  }

  SymInt sum() {
    SymInt value = term();
    while (true) {
      if (take("+")) {
        value = limited(value + term());
      } else if (take("-")) {
        value = limited(value - term());
      } else {
        return value;
      }
    }
  }

  Guard guard() {
    using enum Guard::Relation;
    const SymInt left = sum();
    if (take("==")) {
      return {left, equal, sum()};
    }
    if (take("!=")) {
      return {left, unequal, sum()};
    }
    if (take("<=")) {
      return {left, at_most, sum()};
    }
    if (take(">=")) {
      return {sum(), at_most, left};
    }
    if (take("<")) {
      return {left + 1, at_most, sum()};
    }
    if (take(">")) {
      return {sum() + 1, at_most, left};
    }
    refuse("expected one of == != <= >= < >");
  }

  void finish() {
    skip_spaces();
    if (!rest_.empty()) {
      refuse(rest_.starts_with('/') ? "division is written //" : "expected an operator");
    }
  }

 private:
  SymInt term() {
    SymInt value = factor();
    while (true) {
      if (take("*")) {
        const SymInt right = factor();
        check_product(value, right);
        value = limited(value * right);
      } else if (take("//")) {
        value = limited(floor_div(value, divisor()));
      } else if (take("%")) {
        const SymInt right = divisor();
        check_product(value, right);
        value = limited(mod(value, right));
      } else {
        return value;
      }
    }
  }

  SymInt divisor() {
    SymInt value = factor();
    if (value == 0) {
      refuse("division by zero");
    }
    return value;
  }

  SymInt factor() {
    if (++nesting_ > max_nesting) {
      refuse_size(fmt::format("nests more than {} deep", max_nesting));
    }
    SymInt value = primary();
    --nesting_;
    return value;
  }

  SymInt primary() {
    skip_spaces();
    const std::size_t sign = rest_.starts_with('-') ? 1 : 0;
    if (rest_.size() > sign && is_digit(rest_[sign])) {
      return integer();
    }
    if (take("-")) {
      return -factor();
    }
    if (take("(")) {
      SymInt value = sum();
      expect(")");
      return value;
    }
    return named();
  }

  SymInt integer() {
    std::int64_t value = 0;
    const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), value);
    if (error != std::errc()) {
      refuse("the integer does not fit in 64 bits");
    }
    rest_.remove_prefix(end - rest_.begin());
    return value;
  }

  SymInt named() {
    const std::string_view name(rest_.begin(), std::ranges::find_if_not(rest_, is_name_letter));
    if (name == "min" || name == "max") {
      expect(name);
      expect("(");
      const SymInt left = sum();
      expect(",");
      const SymInt right = sum();
      expect(")");
      return limited(name == "min" ? min(left, right) : max(left, right));
    }
    const auto symbol = symbols_.find(name);
    if (symbol == symbols_.end()) {
      refuse(name.empty() ? "expected an integer or a symbol"
                          : fmt::format("no symbol is named {}", excerpt(name)));
    }
    expect(name);
    return symbol->second;
  }

  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size())); }

  bool take(std::string_view token) {
    skip_spaces();
    const bool found = rest_.starts_with(token);
    rest_.remove_prefix(found ? token.size() : 0);
    return found;
  }

  void expect(std::string_view token) {
    if (!take(token)) {
      refuse(fmt::format("expected \"{}\"", token));
    }
  }

  void check_factors(std::size_t count) const {
    if (count > max_spelled_factors) {
      refuse_size(fmt::format("has more than {} factors when multiplied out", max_spelled_factors));
    }
  }

  void check_product(const SymInt& left, const SymInt& right) const {
    check_factors(left.terms().size() * right.terms().size());
  }

  [[nodiscard]] SymInt limited(SymInt value) const {
    check_factors(value.factor_count());
    return value;
  }

  [[noreturn]] void refuse(std::string_view problem) const {
    fail(Error::Kind::format, "{} at character {} of {}", problem, text_.size() - rest_.size() + 1,
         excerpt(text_));
  }

  [[noreturn]] void refuse_size(std::string_view problem) const {
    fail(Error::Kind::resource, "the expression {} {}", excerpt(text_), problem);
  }

  std::string_view text_;
  std::string_view rest_;
  const SymbolNames& symbols_;
  int nesting_ = 0;
};

}  // namespace

std::string spell(const SymInt& size) {
  std::string sum;
  for (const Term& term : size.terms()) {
    std::string factors;
    for (const auto& atom : term.factors) {
      factors += (factors.empty() ? "" : "*") + spell_atom(*atom);
    }
    if (term.coefficient == 1 || term.coefficient == -1) {
      append_term(sum, (term.coefficient < 0 ? "-" : "") + factors);
    } else {
      append_term(sum, fmt::format("{}*{}", term.coefficient, factors));
    }
  }
  if (size.constant() != 0 || sum.empty()) {
    append_term(sum, std::to_string(size.constant()));
  }
  return sum;
}

std::string spell(const Guard& guard) {
  const char* relation = "<=";
  if (guard.relation != Guard::Relation::at_most) {
    relation = guard.relation == Guard::Relation::equal ? "==" : "!=";
  }
  return fmt::format("{} {} {}", spell(guard.left), relation, spell(guard.right));
}

SymInt parse_size(std::string_view text, const SymbolNames& symbols) {
  Parser parser(text, symbols);
  SymInt size = parser.sum();
  parser.finish();
  return size;
}

Guard parse_guard(std::string_view text, const SymbolNames& symbols) {
  Parser parser(text, symbols);
  Guard guard = parser.guard();
  parser.finish();
  return guard;
}

bool is_symbol_name(std::string_view name) {
  const bool is_reserved = name == "min" || name == "max" || name == "inf" || name == "nan";
  return !name.empty() && !is_digit(name.front()) && !is_reserved &&
         std::ranges::all_of(name, is_name_letter);
}

}  // namespace frit::ir
