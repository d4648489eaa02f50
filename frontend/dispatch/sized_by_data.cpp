#include "frontend/dispatch/sized_by_data.h"

#include <frit/ops/copies.h>
#include <frit/ops/factories.h>
#include <frit/ops/indexing.h>
#include <frit/ops/pointwise.h>
#include <frit/ops/reductions.h>
#include <frit/ops/scatter.h>
#include <frit/ops/views.h>

#include <algorithm>
#include <map>

#include "frontend/dispatch/access.h"
#include "frontend/dispatch/devices.h"
#include "frontend/dispatch/dispatch.h"
#include "frontend/dispatch/mode.h"
#include "ir/base/dtypes.h"
#include "ir/ops/axes.h"
#include "ir/ops/indexing/indexing.h"
#include "ir/ops/indexing/scatter.h"
#include "ir/ops/sized_by_data.h"

namespace frit::frontend {
namespace {

using ir::Axes;
using ir::SymInt;
using MaybeAxis = std::optional<std::int64_t>;
using Tensors = std::vector<Tensor>;

Tensor unnamed(const Tensor& tensor) {
  return type_of(tensor).names.empty() ? tensor : tensor.with_names({});
}

Tensor as_dtype(const Tensor& tensor, DType dtype) {
  return tensor.dtype() == dtype && !type_of(tensor).is_number ? tensor : to(tensor, dtype);
}

Tensor as_vector(const Tensor& tensor) {
  return tensor.rank() == 1 ? tensor : reshape(tensor, {tensor.numel()});
}

Size count_of(const Tensor& mask) {
  return Mode::current().size_from(sum(mask), mask.numel());
}

/// The slices that a mask of bools chooses, along the axes from `dim` on.
Tensor chosen(const Tensor& input, const Tensor& mask, std::int64_t dim, const Size& count) {
  return dispatch("masked_select_static", input, mask, Dim(dim), count, /*is_whole=*/true);
}

/// Each column is contiguous, as in PyTorch.
Tensor nonzero_rows(const Tensor& input) {
  const Tensor mask = as_dtype(unnamed(input), DType::boolean);
  const Tensor rows = nonzero_static(mask, count_of(mask));
  return mask.rank() < 2 ? rows : t(stack(unbind(rows, 1)));
}

Tensor masked_elements(const Tensor& input, const Tensor& mask) {
  if (mask.dtype() != DType::boolean) {
    fail(Error::Kind::dtype, "the mask must be bool, got {}", name_of(mask.dtype()));
  }
  const ir::Shape shape =
      ir::at_least_1d(ir::broadcast_shapes(type_of(input).sizes, type_of(mask).sizes));
  const auto expanded = [&shape](const Tensor& tensor) {
    Sizes sizes(shape.size());
    std::ranges::transform(shape, sizes.begin(), make_size);
    return type_of(tensor).sizes == shape ? unnamed(tensor) : expand(unnamed(tensor), sizes);
  };
  const Tensor whole = expanded(mask);
  return chosen(expanded(input), whole, 0, count_of(whole));
}

// Indexing by masks.

/// The arguments of `index` or `index_put`, with positions in place of masks.
struct Unmasked {
  Tensor input;
  Tensors indices;
  /// The axes of size 1 that the input has gained, one for each mask of rank 0.
  Axes added;
};

Unmasked unmask(const Tensor& input, const Tensors& given, const std::optional<Axes>& dims) {
  Unmasked result{input, {}, {}};
  for (Tensor index : given) {
    const std::int64_t next = std::ssize(result.indices);
    if (!ir::is_mask(index.dtype())) {
      result.indices.push_back(index);
      continue;
    }
    if (index.rank() == 0) {
      if (dims) {
        fail(Error::Kind::argument, "a mask of rank 0 covers no axis, so dims cannot place it");
      }
      repoint(result.input, unsqueeze(result.input, next));
      result.added.push_back(next);
      repoint(index, unsqueeze(index, 0));
    }
    const Axes listed = dims.value_or(ir::axis_range(0, result.input.rank()));
    if (next + index.rank() > std::ssize(listed)) {
      fail(Error::Kind::index, "the indices cover more than {} axes", listed.size());
    }
    const Axes covered(listed.begin() + next, listed.begin() + next + index.rank());
    ir::masked_axes(type_of(result.input).sizes, type_of(index).sizes, covered);
    std::ranges::copy(unbind(nonzero_rows(index), 1), std::back_inserter(result.indices));
  }
  return result;
}

Tensor index_by_masks(const Tensor& input, const Tensors& given, const std::optional<Axes>& dims) {
  if (given.size() == 1 && given.front().rank() > 0) {
    const Axes covered = ir::masked_axes(type_of(input).sizes, type_of(given.front()).sizes, dims);
    const Tensor mask = as_dtype(given.front().to(input.device()), DType::boolean);
    return chosen(input, mask, covered.front(), count_of(mask));
  }
  const Unmasked unmasked = unmask(input, given, dims);
  return dispatch("index", unmasked.input, unmasked.indices, dims);
}

Tensor index_put_by_masks(const Tensor& input, const Tensors& given, const Tensor& values,
                          bool accumulate, const std::optional<Axes>& dims) {
  const auto [target, indices, added] = unmask(input, given, dims);
  return dispatch("squeeze", dispatch("index_put", target, indices, values, accumulate, dims),
                  added);
}

// Distinct elements.

struct Wanted {
  bool index = false;
  bool inverse = false;
  bool counts = false;
};

/// The order that sorts the rows of a matrix as words are sorted, and keeps equal rows in order.
Tensor lexical_order(const Tensor& rows) {
  const std::int64_t width = rows.size(1);
  Tensor order = width > 0 ? argsort(select(rows, 1, width - 1)) : arange(rows.size(0));
  for (std::int64_t column = width - 2; column >= 0; --column) {
    const Tensor keys = index_select(select(rows, 1, column), 0, order);
    repoint(order, index_select(order, 0, argsort(keys)));
  }
  return order;
}

/// Which rows differ from the row before them.
Tensor starts_of_runs(const Tensor& rows, bool equal_nan) {
  const Tensor positions = arange(rows.size(0));
  const Tensor before = index_select(rows, 0, maximum(positions - 1, 0));
  const Tensor differs = rows != before;
  return any(equal_nan ? differs & ~(isnan(rows) & isnan(before)) : differs, 1) | (positions == 0);
}

Tensors distinct(const Tensor& input, MaybeAxis dim, bool sorts, Wanted wanted, bool equal_nan) {
  if (dim && input.rank() == 0) {
    fail(Error::Kind::index, "a tensor of rank 0 has no axis {}", *dim);
  }
  const Tensor slices = dim ? movedim(unnamed(input), *dim, 0) : as_vector(unnamed(input));
  const Tensor given = flatten(unsqueeze(slices, -1), 1);
  const Tensor order = sorts ? lexical_order(given) : arange(given.size(0));
  const Tensor rows = sorts ? index_select(given, 0, order) : given;
  const Tensor starts = starts_of_runs(rows, equal_nan);
  const Size count = count_of(starts);

  Sizes sizes = slices.sizes();
  sizes.front() = count;
  const Tensor values = reshape(chosen(rows, starts, 0, count), sizes);
  Tensors results{dim ? movedim(values, 0, *dim) : values};
  if (wanted.index) {
    results.push_back(chosen(order, starts, 0, count));
  }
  if (!wanted.inverse && !wanted.counts) {
    return results;
  }
  const Tensor runs = cumsum(starts, 0) - 1;
  if (wanted.inverse) {
    const Tensor inverse = sorts ? scatter(zeros_like(runs), 0, order, runs) : runs;
    results.push_back(dim ? inverse : reshape(inverse, input.sizes()));
  }
  if (wanted.counts) {
    results.push_back(bincount(runs, std::nullopt, count));
  }
  return results;
}

Tensors unique_elements(const Tensor& input, bool /*sorted*/, bool inverse, bool counts,
                        MaybeAxis dim, bool index, bool equal_nan) {
  return distinct(input, dim, /*sorts=*/true, {index, inverse, counts}, equal_nan);
}

Tensors unique_runs(const Tensor& input, bool inverse, bool counts, MaybeAxis dim) {
  return distinct(input, dim, /*sorts=*/false, {false, inverse, counts}, /*equal_nan=*/false);
}

// Repeating, counting and slicing.

Tensor repeated_positions(const Tensor& repeats) {
  // The op that is given the size refuses negative counts.
  const Size size = Mode::current().size_from(maximum(sum(repeats), 0), repeats.numel());
  return repeat_interleave(repeats, size);
}

Tensor repeat_by_tensor(const Tensor& input, const Tensor& repeats, MaybeAxis dim,
                        const std::optional<SymInt>& output_size) {
  const Tensor source = dim ? input : as_vector(input);
  const Size length = source.size(dim.value_or(0));
  const bool is_single = ir::known_equal(type_of(repeats).numel(), 1);
  if (repeats.rank() > 1 || (!is_single && repeats.size(0) != length && repeats.size(0) != 1)) {
    fail(Error::Kind::shape, "repeats must have one element, or one for each slice of the input");
  }
  ir::require_index_dtype(type_of(repeats));
  const Tensor counts = expand(repeats, {length});
  return index_select(source, dim.value_or(0),
                      output_size ? repeat_interleave(counts, make_size(*output_size))
                                  : repeated_positions(counts));
}

Tensor repeat_by_integer(const Tensor& input, const SymInt& repeats, MaybeAxis dim,
                         const std::optional<SymInt>& output_size) {
  const Tensor source = dim ? input : as_vector(input);
  const std::int64_t axis = ir::wrap_axis(dim.value_or(0), source.rank());
  const SymInt length = sym_int_of(source.size(axis)) * repeats;
  if (ir::guard_less(repeats, 0) || (output_size && !ir::guard_equal(*output_size, length))) {
    fail(Error::Kind::argument, "repeats must not be negative, and must agree with output_size");
  }
  Sizes sizes = source.sizes();
  sizes.insert(sizes.begin() + axis + 1, make_size(repeats));
  return flatten(contiguous(clone(expand(unsqueeze(source, axis + 1), sizes))), axis, axis + 1);
}

Tensor count_values(const Tensor& input, const std::optional<Tensor>& weights,
                    const SymInt& minlength) {
  if (!ir::is_integer(input.dtype()) || input.rank() != 1 || ir::guard_less(minlength, 0)) {
    fail(Error::Kind::argument, "expected a vector of integers, and a minlength of at least 0");
  }
  const Tensor least = full({1}, make_size(minlength - 1), DType::i64);
  const Tensor length = amax(cat({as_dtype(input, DType::i64), least})) + 1;
  return bincount(input, weights, Mode::current().size_from(length, make_size(minlength + 2)));
}

Tensor slice_between(const Tensor& input, std::int64_t dim, const std::optional<Tensor>& start,
                     const std::optional<Tensor>& end, const SymInt& step) {
  const Size length = input.size(dim);
  const auto position_of = [&](const Tensor& bound) {
    if (!ir::is_integer(bound.dtype()) || bound.numel() != 1) {
      fail(Error::Kind::dtype, "a bound must be one integer, got {}", to_string(type_of(bound)));
    }
    const Tensor given = reshape(to(bound, DType::i64), {});
    return clamp(where(given < 0, given + length, given), 0, length);
  };
  const Tensor first = start ? position_of(*start) : zeros({}, DType::i64);
  const Tensor last = end ? position_of(*end) : full({}, length, DType::i64);
  const Size offset = start ? Mode::current().size_from(first, 0) : Size(0);
  const Size count = Mode::current().size_from(maximum(last - first, 0), length);
  // The minimum matters only to a trace whose examples of the two sizes are guesses.
  const Tensor part = narrow(input, dim, start ? sym_min(offset, length - count) : offset, count);
  return step == 1 ? part : dispatch("slice", part, Dim(dim), 0, std::nullopt, make_size(step));
}

template <auto function>
Tensors expansion(const ir::Call<Tensor>& call) {
  return {ir::unpack(function, call)};
}

}  // namespace

bool is_sized_by_data(const ir::Call<Tensor>& call) {
  static const ir::Op index = ir::op_named("index");
  static const ir::Op index_put = ir::op_named("index_put");
  if (call.op != index && call.op != index_put) {
    return call.op->rule == ir::sized_by_data;
  }
  const auto range = call.get<ir::OperandRange>(1);
  // Writing through one mask needs no count.
  const bool is_masked_write = call.op == index_put && range.count == 1;
  const auto indices = std::span(call.operands).subspan(range.first, range.count);
  return !is_masked_write && std::ranges::any_of(indices, ir::is_mask, &Tensor::dtype);
}

Tensors expand_sized_by_data(const ir::Call<Tensor>& call) {
  // Never destroyed, since destructors may call ops.
  static const auto& table = *new std::map<std::string_view, Tensors (*)(const ir::Call<Tensor>&)>{
      {"nonzero", expansion<nonzero_rows>},
      {"masked_select", expansion<masked_elements>},
      {"index", expansion<index_by_masks>},
      {"index_put", expansion<index_put_by_masks>},
      {"unique", expansion<unique_elements>},
      {"unique_consecutive", expansion<unique_runs>},
      {"repeat_interleave.counted", expansion<repeated_positions>},
      {"repeat_interleave.self_Tensor", expansion<repeat_by_tensor>},
      {"repeat_interleave.self_int", expansion<repeat_by_integer>},
      {"bincount.counted", expansion<count_values>},
      {"slice.Tensor", expansion<slice_between>},
  };
  const DefaultDevice scope(device_of(call));
  const std::string_view name = std::string_view(call.op->name).substr(0, call.op->name.find('.'));
  try {
    return table.at(call.op->name)(call);
  } catch (const Error& error) {
    if (std::string_view(error.what()).starts_with(fmt::format("{}:", name))) {
      throw;
    }
    fail(error.kind(), "{}: {}", name, error.what());
  }
}

}  // namespace frit::frontend

frit::Size frit::as_size(const Tensor& count) {
  if (!ir::is_integer(count.dtype()) || count.numel() != 1) {
    fail(Error::Kind::dtype, "as_size: expected one integer, got {}",
         to_string(frontend::type_of(count)));
  }
  const Tensor single = count.rank() == 0 ? count : reshape(count, {});
  return frontend::Mode::current().size_from(frontend::as_dtype(single, DType::i64), 2);
}
