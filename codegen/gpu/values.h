#pragma once

#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "ir/program/loops.h"

namespace frit::codegen::gpu {

/// What the functions of one source have in common.
struct Unit {
  /// Whether CUDA's math library is at hand.
  bool is_cuda = false;
  /// The definitions of the f32 transcendentals that are used, by name.
  std::map<std::string, std::string> functions;
};

/// The text of an integer of the index algebra, in 32 bits if its bounds allow.
struct Index {
  std::string text;
  bool is_wide = false;

  [[nodiscard]] std::string_view type() const { return is_wide ? "i64" : "i32"; }
};

/// Writes the body of one function. Expressions and indices get a name, once in a scope.
class ValueWriter {
 public:
  /// A pair of braces. What was named inside is forgotten when it ends.
  class Scope {
   public:
    Scope(ValueWriter& writer, std::string_view head);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    ValueWriter& writer_;
    std::size_t values_;
    std::size_t indices_;
  };

  ValueWriter(const ir::ExprPool& pool, Unit& unit) : pool_(pool), unit_(unit) {}

  void line(std::string_view content);
  [[nodiscard]] const std::string& text() const { return text_; }

  /// A name or a literal, of exactly the value's type.
  std::string value(ir::Expr expression);
  Index index(const ir::SymInt& index);
  /// A pointer to the start of the buffer, and the element itself.
  std::string base_of(ir::Expr address);
  std::string element(ir::Expr address);

  std::string new_name(std::string_view prefix);
  /// Declares a constant, which stands for the expression from here on.
  std::string define(ir::Expr expression, std::string_view definition);
  void bind(ir::Expr expression, std::string name);
  void bind(const ir::SymInt& variable, Index index);
  [[nodiscard]] bool is_known(ir::Expr expression) const;

  /// The name of each buffer's pointer, and the dtype that it was declared with, if any.
  struct Pointer {
    std::string name;
    std::optional<DType> dtype;
  };
  std::map<ir::BufferId, Pointer> pointers;

 private:
  std::string definition_of(ir::Expr expression);
  std::string applied(ir::Expr expression);
  std::string transcendental(ir::Primitive primitive, std::string_view arguments);
  std::string rarely(ir::Expr expression);
  Index sum_of(const ir::SymInt& terms);
  Index atom(const ir::Atom& atom);
  Index name_index(const ir::SymInt& key, const Index& definition);

  const ir::ExprPool& pool_;
  Unit& unit_;
  /// Set while a transcendental is being defined. A transcendental in there calls the vendor's
  /// library.
  bool is_in_math_ = false;
  std::string text_;
  std::size_t depth_ = 1;
  int names_ = 0;
  std::unordered_map<int, std::string> values_;
  std::vector<int> value_order_;
  std::unordered_map<ir::SymInt, Index> indices_;
  std::vector<ir::SymInt> index_order_;
};

/// The C++ type of a dtype in a register, and in memory.
std::string_view register_type(DType dtype);
std::string_view memory_type(DType dtype);

/// The f32 that a half is a cast of. Null if it is anything else.
ir::Expr before_rounding(ir::Expr half);

/// Whether no part of the sum can overflow an i32.
bool fits_32_bits(const ir::SymInt& index);

}  // namespace frit::codegen::gpu
