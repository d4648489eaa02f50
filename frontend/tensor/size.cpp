#include <frit/size.h>

#include <ostream>

#include "frontend/dispatch/access.h"
#include "frontend/dispatch/mode.h"
#include "ir/base/fail.h"
#include "ir/sizes/guards.h"

namespace frit {

using detail::Access;
using frontend::make_size;
using frontend::sym_int_of;

namespace {

using Step = frontend::DerivationKind;

/// `value` as a Size. A live call notes that it is the result of this step on `left` and `right`.
Size derived(Step step, const Size& left, const Size& right, const ir::SymInt& value) {
  Size size = make_size(value);
  if (Access::origin(left).recording != 0 || Access::origin(right).recording != 0) {
    Access::origin(size) = frontend::Mode::current().derive(step, left, right, 0);
  }
  return size;
}

}  // namespace

std::int64_t Size::guarded_value() const {
  return ir::guard_value(sym_int_of(*this));
}

Size& Size::operator+=(const Size& other) {
  return *this = derived(Step::add, *this, other, sym_int_of(*this) + sym_int_of(other));
}

Size& Size::operator-=(const Size& other) {
  return *this = derived(Step::subtract, *this, other, sym_int_of(*this) - sym_int_of(other));
}

Size& Size::operator*=(const Size& other) {
  return *this = derived(Step::multiply, *this, other, sym_int_of(*this) * sym_int_of(other));
}

Size& Size::operator/=(const Size& other) {
  const ir::SymInt dividend = sym_int_of(*this);
  const ir::SymInt divisor = sym_int_of(other);
  if (ir::guard_equal(divisor, 0)) {
    fail(Error::Kind::arithmetic, "the size {} was divided by zero", ir::example_of(dividend));
  }
  const int dividend_sign = ir::guard_less(dividend, 0) ? -1 : 1;
  const int divisor_sign = ir::guard_less(divisor, 0) ? -1 : 1;
  const ir::SymInt magnitude = ir::floor_div(dividend * dividend_sign, divisor * divisor_sign);
  return *this = derived(Step::divide, *this, other, magnitude * (dividend_sign * divisor_sign));
}

Size& Size::operator%=(const Size& other) {
  return *this -= *this / other * other;
}

bool detail::equal(const Size& left, const Size& right) {
  return ir::guard_equal(sym_int_of(left), sym_int_of(right));
}

bool detail::less(const Size& left, const Size& right) {
  return ir::guard_less(sym_int_of(left), sym_int_of(right));
}

Size sym_min(const Size& left, const Size& right) {
  return derived(Step::min, left, right, ir::min(sym_int_of(left), sym_int_of(right)));
}

Size sym_max(const Size& left, const Size& right) {
  return derived(Step::max, left, right, ir::max(sym_int_of(left), sym_int_of(right)));
}

std::ostream& operator<<(std::ostream& stream, const Size& size) {
  if (size.is_symbolic()) {
    return stream << to_string(sym_int_of(size));
  }
  return stream << static_cast<std::int64_t>(size);
}

std::ostream& operator<<(std::ostream& stream, const Sizes& sizes) {
  ir::Shape shape;
  for (const Size& size : sizes) {
    shape.push_back(sym_int_of(size));
  }
  return stream << to_string(shape);
}

}  // namespace frit
