#include "runtime/aot/arguments.h"

#include <algorithm>
#include <cstring>

#include "ir/base/dtypes.h"
#include "ir/base/fail.h"
#include "ir/format/size_text.h"
#include "ir/sizes/bound_symbols.h"
#include "runtime/eager/elements.h"
#include "runtime/io/array_text.h"
#include "runtime/io/command_files.h"

namespace frit::runtime::aot {
namespace {

std::int64_t bits_of(const Array& number) {
  std::int64_t bits = 0;
  std::memcpy(&bits, number.data, size_of(number.dtype));
  return bits;
}

/// An integer of any width will do for an i64, and an integer or a float of any width for an f64.
Array as_number(const Input& input, const Array& given) {
  const DType wanted = input.type.dtype;
  const bool widens = wanted == DType::f64
                          ? ir::is_integer(given.dtype) || ir::is_floating(given.dtype)
                          : wanted == DType::i64 && ir::is_integer(given.dtype);
  if (given.rank() != 0 || (given.dtype != wanted && !widens)) {
    fail(Error::Kind::argument, "input '{}' must be a number that fits {}, got {}", input.name,
         name_of(wanted), to_string(given.type()));
  }
  if (wanted == DType::i64 && given.dtype == DType::u64 && bits_of(given) < 0) {
    fail(Error::Kind::argument, "input '{}' must fit i64, got {}", input.name, text_of(given));
  }
  return eager::converted(given, wanted);
}

}  // namespace

Arguments::Arguments(std::span<const Input> inputs, std::span<const std::optional<Array>> given)
    : inputs_(inputs), given_(given) {
  ensure(given.size() == inputs.size(), "a call has an item for each input");
  arrays_.reserve(inputs.size());
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    arrays_.push_back(accepted(inputs[index], given[index]));
  }
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    if (inputs[index].is_written) {
      check_isolation(index);
    }
  }
}

Array Arguments::accepted(const Input& input, const std::optional<Array>& given) {
  const ir::TensorType& type = input.type;
  if (input.fixed_bits) {
    Array fixed = number_array(type.dtype, *input.fixed_bits);
    if (given && bits_of(as_number(input, *given)) != *input.fixed_bits) {
      fail(Error::Kind::argument, "the model was saved for '{}' = {}, got {}", input.name,
           text_of(fixed), text_of(*given));
    }
    return fixed;
  }
  if (!given) {
    fail(Error::Kind::argument, "input '{}' is missing", input.name);
  }
  if (type.is_number) {
    Array number = as_number(input, *given);
    if (input.integer && !bind(*input.integer, bits_of(number))) {
      fail(Error::Kind::argument, "the model was built for '{}' = {}, got {}", input.name,
           to_string(*input.integer), text_of(number));
    }
    return number;
  }
  if (given->is_number) {
    fail(Error::Kind::argument, "input '{}' must be {}, got a number", input.name, to_string(type));
  }
  const auto binds = [this](const ir::SymInt& form, std::int64_t size) { return bind(form, size); };
  if (given->dtype != type.dtype || !std::ranges::equal(type.sizes, given->sizes, binds)) {
    fail(given->dtype == type.dtype ? Error::Kind::shape : Error::Kind::dtype,
         "input '{}' must be {}, got {}", input.name, to_string(type), to_string(given->type()));
  }
  return laid_out(input, *given);
}

bool Arguments::bind(const ir::SymInt& form, std::int64_t value) {
  if (form.is_constant()) {
    return form.constant() == value;
  }
  const auto symbol = static_cast<std::size_t>(form.as_atom()->id);
  symbols_.resize(std::max(symbols_.size(), symbol + 1));
  symbols_[symbol] = value;
  return true;
}

Array Arguments::laid_out(const Input& input, const Array& given) const {
  const ByteRange range = byte_range(given);
  Extents strides;
  bool fits = true;
  for (const ir::SymInt& stride : input.type.strides) {
    const std::size_t axis = strides.size();
    strides.push_back(evaluate(stride, symbols_));
    fits = fits && (given.sizes[axis] == 1 || given.strides[axis] == strides[axis]);
  }
  if (fits || range.begin == range.end) {
    return given;
  }
  Array copy = Array::allocate(given.dtype, given.sizes, std::move(strides));
  eager::copy_elements(copy, given);
  return copy;
}

void Arguments::check_isolation(std::size_t written) const {
  const Array& array = *given_[written];
  if (may_overlap_itself(array)) {
    fail(Error::Kind::argument, "the model writes '{}', so its elements must not share memory",
         inputs_[written].name);
  }
  for (std::size_t other = 0; other < given_.size(); ++other) {
    if (other != written && given_[other] && may_overlap(array, *given_[other])) {
      fail(Error::Kind::argument, "the model writes '{}', and needs it to be apart from '{}'",
           inputs_[written].name, inputs_[other].name);
    }
  }
}

void Arguments::check_apart_from(std::span<const Array> written_weights) const {
  for (std::size_t index = 0; index < given_.size(); ++index) {
    const std::optional<Array>& given = given_[index];
    const auto overlaps = [&](const Array& weight) { return given && may_overlap(*given, weight); };
    if (std::ranges::any_of(written_weights, overlaps)) {
      fail(Error::Kind::argument,
           "input '{}' is a view of a weight that the model writes; pass a copy of it",
           inputs_[index].name);
    }
  }
}

std::span<const std::int64_t> Arguments::symbols(std::size_t count) {
  symbols_.resize(std::max(symbols_.size(), count));
  return std::span(symbols_).first(count);
}

const ir::Guard* Arguments::first_failure(std::span<const ir::Guard> guards,
                                          std::span<const int> bound_symbols) const {
  const auto failed = std::ranges::find_if(guards, [&](const ir::Guard& guard) {
    const bool waits = !bound_symbols.empty() && ir::last_needed(guard, bound_symbols);
    return !waits && !guard.holds(symbols_);
  });
  return failed != guards.end() ? &*failed : nullptr;
}

std::string Arguments::describe_failure(const ir::Guard& guard) const {
  std::string text = fmt::format("the model needs {}", ir::spell(guard));
  const auto describe = [&](const ir::SymInt& form, const std::string& origin) {
    if (!form.is_constant() && (depends_on(guard.left, form) || depends_on(guard.right, form))) {
      text += fmt::format("; {}, {}, is {}", to_string(form), origin, evaluate(form, symbols_));
    }
  };
  for (const Input& input : inputs_) {
    for (std::size_t axis = 0; axis < input.type.sizes.size(); ++axis) {
      describe(input.type.sizes[axis], fmt::format("size {} of '{}'", axis, input.name));
    }
    describe(input.integer.value_or(0), fmt::format("the input '{}'", input.name));
  }
  return text;
}

void Arguments::write_back() const {
  for (std::size_t index = 0; index < inputs_.size(); ++index) {
    if (inputs_[index].is_written && arrays_[index].data != given_[index]->data) {
      eager::copy_elements(*given_[index], arrays_[index]);
    }
  }
}

}  // namespace frit::runtime::aot
