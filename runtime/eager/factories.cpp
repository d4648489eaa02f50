// Also here are the primitives that the helpers of decompositions emit.

#include <algorithm>
#include <cmath>

#include "runtime/eager/arithmetic.h"
#include "runtime/eager/elementwise.h"
#include "runtime/eager/table.h"

namespace frit::runtime::eager {
namespace {

using ir::Argument;
using ir::SymInt;

template <class Wide>
Wide value_of(const Argument& literal) {
  if (const auto* integer = std::get_if<SymInt>(&literal)) {
    return static_cast<Wide>(ir::guard_value(*integer));
  }
  if (const auto* flag = std::get_if<bool>(&literal)) {
    return *flag;
  }
  return static_cast<Wide>(std::get<double>(literal));
}

void constant(const Array& out, const Argument& literal) {
  const bool is_real = std::holds_alternative<double>(literal);
  const Array value = allocate_contiguous(is_real ? DType::f64 : out.dtype, {});
  if (is_real) {
    write_elements(value, std::vector{value_of<double>(literal)});
  } else {
    write_elements(value, std::vector{value_of<std::int64_t>(literal)});
  }
  copy_elements(out, value);
}

void zeros(const Array& out) {
  constant(out, false);
}

void ones(const Array& out) {
  constant(out, true);
}

/// The value is the last operand of each op that fills.
void full(const std::vector<Array>& outs, const ir::Call<Array>& call) {
  copy_elements(outs[0], checked_conversion(call.operands.back(), outs[0].dtype, call.op));
}

template <class Wide>
void count_from(const Array& out, Wide start, Wide step) {
  std::vector<Wide> values(out.numel());
  for (std::size_t index = 0; index < values.size(); ++index) {
    values[index] = scalar::plus(start, scalar::times(step, static_cast<Wide>(index)));
  }
  write_elements(out, values);
}

void arange(const Array& out, const Argument& first, const std::optional<Argument>& end,
            const Argument& step) {
  const Argument start = end ? first : SymInt(0);
  if (std::holds_alternative<SymInt>(start) && std::holds_alternative<SymInt>(step)) {
    count_from(out, value_of<std::int64_t>(start), value_of<std::int64_t>(step));
  } else if (ir::is_integer(out.dtype)) {
    // As in PyTorch, the start and the step are truncated, and not each element.
    count_from(out, std::trunc(value_of<double>(start)), std::trunc(value_of<double>(step)));
  } else {
    count_from(out, value_of<double>(start), value_of<double>(step));
  }
}

void iota(const Array& out) {
  count_from<std::int64_t>(out, 0, 1);
}

template <class Wide>
void space_evenly(const Array& out, Wide start, Wide end) {
  const std::int64_t steps = out.numel();
  const Wide step = (end - start) / static_cast<Wide>(std::max<std::int64_t>(steps - 1, 1));
  std::vector<Wide> values(steps);
  for (std::int64_t index = 0; index < steps; ++index) {
    values[index] = index == 0 || index < steps / 2
                        ? std::fma(step, static_cast<Wide>(index), start)
                        : std::fma(step, static_cast<Wide>(index - (steps - 1)), end);
  }
  write_elements(out, values);
}

void linspace(const Array& out, double start, double end) {
  if (ir::widened(ir::real_dtype(out.dtype)) == DType::f32) {
    space_evenly(out, static_cast<float>(start), static_cast<float>(end));
  } else if (ir::is_integer(out.dtype)) {
    space_evenly(out, std::trunc(start), std::trunc(end));
  } else {
    space_evenly(out, start, end);
  }
}

/// Copies the diagonals from `lowest` to `highest`, counted upward, and zeroes the others.
void keep_band(const Array& out, const Array& input, std::int64_t lowest, std::int64_t highest) {
  const std::int64_t rows = out.sizes.end()[-2];
  const std::int64_t columns = out.sizes.back();
  with_wide_type(out.dtype, [&]<class Wide>(Wide zero) {
    std::vector<Wide> values = read_elements<Wide>(input);
    for (std::int64_t index = 0; index < std::ssize(values); ++index) {
      const std::int64_t diagonal = index % columns - index / columns % rows;
      if (diagonal < lowest || diagonal > highest) {
        values[index] = zero;
      }
    }
    write_elements(out, values);
  });
}

void eye(const Array& out) {
  ones(out);
  keep_band(out, out, 0, 0);
}

void tril(const Array& out, const Array& input, std::int64_t diagonal) {
  keep_band(out, input, INT64_MIN, diagonal);
}

void triu(const Array& out, const Array& input, std::int64_t diagonal) {
  keep_band(out, input, diagonal, INT64_MAX);
}

void reshape(const Array& out, const Array& input) {
  copy_elements(out.view(ir::TensorType::contiguous(out.dtype, input.type().sizes)), input);
}

void broadcast(const Array& out, const Array& input, const ir::Shape& /*sizes*/,
               const ir::Axes& axes) {
  Array spread = input;
  spread.sizes = out.sizes;
  spread.strides.assign(out.sizes.size(), 0);
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    spread.strides[axes[axis]] = input.strides[axis];
  }
  copy_elements(out, spread);
}

}  // namespace

std::vector<Kernel> factory_kernels() {
  return {
      {"number", kernel<constant>},
      {"empty", kernel<zeros>},
      {"zeros", kernel<zeros>},
      {"ones", kernel<ones>},
      {"full", full},
      {"empty_like", kernel<zeros>},
      {"zeros_like", kernel<zeros>},
      {"ones_like", kernel<ones>},
      {"full_like", full},
      {"fill", full},
      {"arange", kernel<arange>},
      {"linspace", kernel<linspace>},
      {"eye", kernel<eye>},
      {"tril", kernel<tril>},
      {"triu", kernel<triu>},
      {"prim.constant", kernel<constant>},
      {"prim.iota", kernel<iota>},
      {"prim.reshape", kernel<reshape>},
      {"prim.broadcast", kernel<broadcast>},
  };
}

}  // namespace frit::runtime::eager
