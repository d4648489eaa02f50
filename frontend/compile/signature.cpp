#include "frontend/compile/signature.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <functional>
#include <numeric>
#include <ranges>

#include "frontend/dispatch/access.h"
#include "ir/base/fail.h"

namespace frit::frontend {
namespace {

using runtime::Array;

/// Returns false, having written the reason if one is wanted.
template <class... Values>
bool reject(std::string* reason, fmt::format_string<const Values&...> text,
            const Values&... values) {
  if (reason != nullptr) {
    *reason = fmt::vformat(text, fmt::make_format_args(values...));
  }
  return false;
}

/// What messages call a tensor or a scalar: "tensor 0", or "self.weight" if it is state.
struct Label {
  std::string_view kind;
  std::size_t position;
  std::size_t own_count;
  const std::vector<std::string>& state_names;

  [[nodiscard]] bool is_state() const { return position >= own_count; }
  [[nodiscard]] std::string text() const {
    return is_state() ? state_names[position - own_count] : fmt::format("{} {}", kind, position);
  }
};

Label tensor_label(const Signature& signature, std::size_t position) {
  return {"tensor", position, signature.own_tensors(), signature.state_tensors};
}

Label scalar_label(const Signature& signature, std::size_t position) {
  return {"scalar", position, signature.own_scalars(), signature.state_scalars};
}

bool bind(const Slot& slot, std::int64_t value, std::span<std::int64_t> symbols) {
  if (slot.symbol) {
    symbols[*slot.symbol] = value;
    return true;
  }
  return slot.value == value;
}

// The stride of a unit axis, and every stride of an empty tensor, is never used, and so never
// checked.

bool is_packed(const Array& array, const ir::Axes& order) {
  std::int64_t expected = 1;
  for (const std::int64_t axis : std::views::reverse(order)) {
    if (array.sizes[axis] != 1 && array.strides[axis] != expected) {
      return array.numel() == 0;
    }
    expected *= array.sizes[axis];
  }
  return true;
}

bool bind_strides(const TensorPattern& pattern, const Array& array,
                  std::span<std::int64_t> symbols) {
  bool fits = true;
  std::int64_t outer = INT64_MAX;
  for (const std::int64_t axis : pattern.order) {
    const Slot& slot = pattern.strides[axis];
    const std::int64_t stride = array.strides[axis];
    const std::int64_t magnitude = std::abs(stride);
    if (slot.symbol) {
      symbols[*slot.symbol] = magnitude;
    }
    if (array.sizes[axis] != 1) {
      const bool has_form =
          slot.symbol ? magnitude >= 2 && (stride < 0) == (slot.value < 0) : stride == slot.value;
      fits = fits && has_form && magnitude <= outer;
      outer = magnitude;
    }
  }
  return fits || array.numel() == 0;
}

bool match_tensor(const TensorPattern& pattern, const Array& array, const Label& label,
                  std::span<std::int64_t> symbols, std::string* reason) {
  const ir::TensorType& type = pattern.type;
  if (array.device != pattern.device) {
    return reason != nullptr && reject(reason, "{} moved from {} to {}", label.text(),
                                       to_string(pattern.device), to_string(array.device));
  }
  if (array.dtype != type.dtype || array.rank() != type.rank() ||
      array.is_number != type.is_number || array.names != type.names) {
    return reason != nullptr && reject(reason, "{} changed from {} to {}", label.text(),
                                       to_string(type), to_string(array.type()));
  }
  for (std::size_t axis = 0; axis < pattern.sizes.size(); ++axis) {
    if (!bind(pattern.sizes[axis], array.sizes[axis], symbols)) {
      return reason != nullptr &&
             reject(reason, "size {} of {} changed from {} to {}", axis, label.text(),
                    pattern.sizes[axis].value, array.sizes[axis]);
    }
  }
  if (pattern.strides.empty() ? is_packed(array, pattern.order)
                              : bind_strides(pattern, array, symbols)) {
    return true;
  }
  return reason != nullptr &&
         reject(reason, "the strides of {} changed from {} to {}", label.text(),
                to_string(type.strides), to_string(array.type().strides));
}

bool match_scalar(const ScalarPattern& pattern, const Scalar& scalar, const Label& label,
                  std::span<std::int64_t> symbols, std::string* reason) {
  if (scalar.kind() != pattern.kind) {
    return reject(reason, "{} changed between bool, integer and float", label.text());
  }
  if (pattern.kind != Scalar::Kind::floating) {
    const std::int64_t value = detail::Access::integer(scalar);
    return bind(pattern.integer, value, symbols) ||
           (reason != nullptr &&
            reject(reason, "{} changed from {} to {}", label.text(), pattern.integer.value, value));
  }
  const double value = detail::Access::real(scalar);
  const double pinned = pattern.pinned_float.value_or(value);
  return std::bit_cast<std::uint64_t>(value) == std::bit_cast<std::uint64_t>(pinned) ||
         reject(reason, "{}, whose value the function reads, changed from {} to {}", label.text(),
                pinned, value);
}

ir::Axes layout_order(const Array& array) {
  ir::Axes order(array.sizes.size());
  std::iota(order.begin(), order.end(), 0);
  if (!is_packed(array, order)) {
    std::ranges::stable_sort(order, std::greater(),
                             [&](std::int64_t axis) { return std::abs(array.strides[axis]); });
  }
  return order;
}

bool differs(const Slot& slot, std::int64_t value) {
  return slot.symbol.has_value() || slot.value != value;
}

/// The position in `earlier` of the argument or the state that `label` names, if it has that.
std::optional<std::size_t> counterpart(const Label& label, const Label& earlier) {
  if (!label.is_state()) {
    return label.position;
  }
  const auto found =
      std::ranges::find(earlier.state_names, label.state_names[label.position - label.own_count]);
  if (found == earlier.state_names.end()) {
    return std::nullopt;
  }
  return earlier.own_count + (found - earlier.state_names.begin());
}

class SignatureMaker {
 public:
  SignatureMaker(const Signature& signature, const detail::Leaves& arguments,
                 const Dynamism& dynamism, ir::SymbolScope& scope)
      : signature_(signature),
        arguments_(arguments),
        own_tensors_(arguments.tensors.size() - signature.state_tensors.size()),
        own_scalars_(arguments.scalars.size() - signature.state_scalars.size()),
        dynamism_(dynamism),
        scope_(scope) {
    for (const Signature* earlier : dynamism.earlier) {
      if (earlier->own_tensors() == own_tensors_ && earlier->own_scalars() == own_scalars_) {
        earlier_.push_back(earlier);
      }
    }
  }

  TensorPattern tensor(std::size_t position) {
    const Array& array = layout_of(arguments_.tensors[position]);
    TensorPattern pattern{.order = layout_order(array), .device = array.device};
    ir::Shape sizes;
    for (std::int64_t axis = 0; axis < array.rank(); ++axis) {
      const std::int64_t size = array.sizes[axis];
      const bool changed = any_earlier(position, array, [&](const TensorPattern& earlier) {
        return differs(earlier.sizes[axis], size);
      });
      pattern.sizes.push_back({size});
      const bool is_dynamic = changed || is_marked(position, axis, array.rank());
      sizes.push_back(is_dynamic ? make_symbol(pattern.sizes.back(), size) : size);
    }
    pattern.type = ir::TensorType::dense(array.dtype, sizes, pattern.order);
    pattern.type.is_number = array.is_number;
    pattern.type.names = array.names;
    if (!is_packed(array, pattern.order)) {
      add_strides(position, array, pattern);
    }
    return pattern;
  }

  ScalarPattern scalar(std::size_t position) {
    const Scalar& given = arguments_.scalars[position];
    ScalarPattern pattern{given.kind()};
    if (given.kind() != Scalar::Kind::floating) {
      pattern.integer.value = given.to_size();
    }
    const Label label{"scalar", position, own_scalars_, signature_.state_scalars};
    const bool changed = std::ranges::any_of(earlier_, [&](const Signature* signature) {
      const std::optional<std::size_t> same = counterpart(label, scalar_label(*signature, 0));
      if (!same) {
        return false;
      }
      const ScalarPattern& earlier = signature->scalars[*same];
      return earlier.kind == given.kind() && differs(earlier.integer, pattern.integer.value);
    });
    const bool is_marked = label.is_state()
                               ? dynamism_.has_symbolic_state
                               : dynamism_.options.dynamic ||
                                     std::ranges::count(dynamism_.dynamic_scalars, position) > 0;
    if (given.kind() == Scalar::Kind::integer && (changed || is_marked)) {
      make_symbol(pattern.integer, pattern.integer.value, /*may_be_negative=*/true);
    }
    return pattern;
  }

 private:
  ir::SymInt make_symbol(Slot& slot, std::int64_t example, bool may_be_negative = false) {
    slot.symbol = static_cast<int>(scope_.examples().size());
    return scope_.make_symbol(example, may_be_negative);
  }

  [[nodiscard]] bool is_marked(std::size_t position, std::int64_t axis, std::int64_t rank) const {
    if (position >= own_tensors_) {
      return false;
    }
    const auto marks_axis = [&](const DynamicAxes& mark) {
      return mark.tensor == position && (std::ranges::count(mark.axes, axis) > 0 ||
                                         std::ranges::count(mark.axes, axis - rank) > 0);
    };
    return dynamism_.options.dynamic || position + dynamism_.destinations >= own_tensors_ ||
           std::ranges::any_of(dynamism_.options.dynamic_axes, marks_axis);
  }

  [[nodiscard]] bool any_earlier(std::size_t position, const Array& array,
                                 const std::function<bool(const TensorPattern&)>& holds) const {
    const Label label{"tensor", position, own_tensors_, signature_.state_tensors};
    return std::ranges::any_of(earlier_, [&](const Signature* signature) {
      const std::optional<std::size_t> same = counterpart(label, tensor_label(*signature, 0));
      if (!same) {
        return false;
      }
      const TensorPattern& earlier = signature->tensors[*same];
      return earlier.type.dtype == array.dtype && earlier.type.rank() == array.rank() &&
             holds(earlier);
    });
  }

  void add_strides(std::size_t position, const Array& array, TensorPattern& pattern) {
    // Strides tend to change when sizes do, so they become symbolic together, which saves a
    // compile.
    const bool sizes_vary = !std::ranges::all_of(pattern.type.sizes, &ir::SymInt::is_constant);
    for (std::int64_t axis = 0; axis < array.rank(); ++axis) {
      const std::int64_t stride = array.strides[axis];
      const bool changed = any_earlier(position, array, [&](const TensorPattern& earlier) {
        return !earlier.strides.empty() && differs(earlier.strides[axis], stride);
      });
      pattern.strides.push_back({stride});
      pattern.type.strides[axis] = stride;
      if ((sizes_vary || changed) && std::abs(stride) >= 2) {
        const ir::SymInt magnitude = make_symbol(pattern.strides.back(), std::abs(stride));
        pattern.type.strides[axis] = stride < 0 ? -magnitude : magnitude;
      }
    }
  }

  const Signature& signature_;
  const detail::Leaves& arguments_;
  std::size_t own_tensors_;
  std::size_t own_scalars_;
  const Dynamism& dynamism_;
  ir::SymbolScope& scope_;
  std::vector<const Signature*> earlier_;
};

void check_marks(const detail::Leaves& arguments, const Dynamism& dynamism) {
  const std::size_t count = arguments.tensors.size() - dynamism.destinations;
  for (const DynamicAxes& mark : dynamism.options.dynamic_axes) {
    if (mark.tensor >= count) {
      fail(Error::Kind::index, "dynamic_axes names tensor {}, but the arguments hold {} tensors",
           mark.tensor, count);
    }
    const Array& array = layout_of(arguments.tensors[mark.tensor]);
    for (const std::int64_t axis : mark.axes) {
      if (axis < -array.rank() || axis >= array.rank()) {
        fail(Error::Kind::index, "dynamic_axes names axis {} of tensor {}, which is {}", axis,
             mark.tensor, to_string(array.type()));
      }
    }
  }
}

/// Matches the first `tensor_count` tensors, and as many scalars as the arguments have.
bool match_leaves(const Signature& signature, const detail::Leaves& arguments,
                  std::size_t tensor_count, std::span<std::int64_t> symbols, std::string* reason) {
  for (std::size_t position = 0; position < tensor_count; ++position) {
    if (!signature.match_tensor(arguments, position, symbols, reason)) {
      return false;
    }
  }
  for (std::size_t position = 0; position < arguments.scalars.size(); ++position) {
    if (!signature.match_scalar(arguments, position, symbols, reason)) {
      return false;
    }
  }
  return true;
}

bool reject_structure(std::string* reason) {
  return reject(reason,
                "the length of a container, or a plain argument, changed (a number that is "
                "passed as frit::Scalar may change freely)");
}

}  // namespace

bool Signature::match(const detail::Leaves& arguments, std::span<std::int64_t> symbols,
                      std::string* reason) const {
  if (arguments.structure != structure || arguments.tensors.size() != tensors.size() ||
      arguments.scalars.size() != scalars.size()) {
    return reject_structure(reason);
  }
  return match_leaves(*this, arguments, tensors.size(), symbols, reason);
}

bool Signature::match_own(const detail::Leaves& arguments, std::span<std::int64_t> symbols,
                          std::string* reason) const {
  return match_first(arguments, arguments.tensors.size(), symbols, reason);
}

bool Signature::match_first(const detail::Leaves& arguments, std::size_t own_tensors,
                            std::span<std::int64_t> symbols, std::string* reason) const {
  if (arguments.structure != structure || own_tensors != this->own_tensors() ||
      arguments.scalars.size() != own_scalars()) {
    return reject_structure(reason);
  }
  return match_leaves(*this, arguments, own_tensors, symbols, reason);
}

bool Signature::match_tensor(const detail::Leaves& arguments, std::size_t position,
                             std::span<std::int64_t> symbols, std::string* reason) const {
  return frontend::match_tensor(tensors[position], layout_of(arguments.tensors[position]),
                                tensor_label(*this, position), symbols, reason);
}

bool Signature::match_scalar(const detail::Leaves& arguments, std::size_t position,
                             std::span<std::int64_t> symbols, std::string* reason) const {
  return frontend::match_scalar(scalars[position], arguments.scalars[position],
                                scalar_label(*this, position), symbols, reason);
}

Signature make_signature(const detail::Leaves& arguments, const Dynamism& dynamism,
                         ir::SymbolScope& scope) {
  check_marks(arguments, dynamism);
  Signature signature{arguments.structure};
  extend_signature(signature, arguments, dynamism, scope);
  return signature;
}

void extend_signature(Signature& signature, const detail::Leaves& arguments,
                      const Dynamism& dynamism, ir::SymbolScope& scope) {
  SignatureMaker maker(signature, arguments, dynamism, scope);
  while (signature.tensors.size() < arguments.tensors.size()) {
    signature.tensors.push_back(maker.tensor(signature.tensors.size()));
  }
  while (signature.scalars.size() < arguments.scalars.size()) {
    signature.scalars.push_back(maker.scalar(signature.scalars.size()));
  }
}

std::string describe_symbol(const Signature& signature, int symbol) {
  for (std::size_t index = 0; index < signature.tensors.size(); ++index) {
    const TensorPattern& pattern = signature.tensors[index];
    for (std::size_t axis = 0; axis < pattern.sizes.size(); ++axis) {
      if (pattern.sizes[axis].symbol == symbol) {
        return fmt::format("size {} of {}", axis, tensor_label(signature, index).text());
      }
      if (!pattern.strides.empty() && pattern.strides[axis].symbol == symbol) {
        return fmt::format("stride {} of {}", axis, tensor_label(signature, index).text());
      }
    }
  }
  const auto scalar = std::ranges::find_if(signature.scalars, [symbol](const auto& pattern) {
    return pattern.integer.symbol == symbol;
  });
  return scalar == signature.scalars.end()
             ? "a size that depends on data"
             : scalar_label(signature, scalar - signature.scalars.begin()).text();
}

}  // namespace frit::frontend
