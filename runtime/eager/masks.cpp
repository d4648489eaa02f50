// Calls whose sizes depend on the values of a mask, which only eager can run.

#include <algorithm>

#include "ir/ops/reductions.h"
#include "ir/ops/scatter.h"
#include "runtime/eager/elements.h"
#include "runtime/eager/indexing.h"

namespace frit::runtime::eager {
namespace {

using ir::Axes;

/// Each column is contiguous, as in PyTorch.
Array nonzero(const Array& input) {
  const std::vector<std::int64_t> flags =
      read_elements<std::int64_t>(converted(input, DType::boolean));
  const std::int64_t count = std::ranges::count(flags, 1);
  std::vector<std::int64_t> coordinates(count * input.rank());
  std::int64_t row = 0;
  for (std::int64_t position = 0; position < std::ssize(flags); ++position) {
    if (flags[position] == 0) {
      continue;
    }
    std::int64_t rest = position;
    for (std::int64_t axis = input.rank() - 1; axis >= 0; --axis) {
      coordinates[(axis * count) + row] = rest % input.sizes[axis];
      rest /= input.sizes[axis];
    }
    ++row;
  }
  const Array columns = allocate_contiguous(DType::i64, {input.rank(), count});
  write_elements(columns, coordinates);
  return permuted(columns, {1, 0});
}

/// The arguments of `index` or `index_put`, with positions in place of masks.
struct Unmasked {
  Array input;
  std::vector<Array> indices;
  /// The axes of size 1 that the input has gained, one for each mask of rank 0.
  Axes added;
};

Unmasked unmask(RunOne run_one, const Array& input, const std::vector<Array>& given,
                const std::optional<Axes>& dims) {
  Unmasked result{input, {}, {}};
  for (Array index : given) {
    const std::int64_t next = std::ssize(result.indices);
    if (!ir::is_mask(index.dtype)) {
      result.indices.push_back(index);
      continue;
    }
    if (index.rank() == 0) {
      if (dims) {
        fail(Error::Kind::argument, "a mask of rank 0 covers no axis, so dims cannot place it");
      }
      result.input = run_one(ir::make_call<Array>("unsqueeze", result.input, next));
      result.added.push_back(next);
      index = run_one(ir::make_call<Array>("unsqueeze", index, 0));
    }
    const Axes listed = dims.value_or(ir::axis_range(0, result.input.rank()));
    if (next + index.rank() > std::ssize(listed)) {
      fail(Error::Kind::index, "the indices cover more than {} axes", listed.size());
    }
    const Axes covered(listed.begin() + next, listed.begin() + next + index.rank());
    ir::masked_axes(result.input.type().sizes, index.type().sizes, covered);
    const Array positions = run_one(ir::make_call<Array>("nonzero", index));
    for (std::int64_t axis = 0; axis < index.rank(); ++axis) {
      result.indices.push_back(run_one(ir::make_call<Array>("select", positions, 1, axis)));
    }
  }
  return result;
}

/// Raises as a rule would, in the name of the op.
template <class Action>
auto in_name_of(ir::Op op, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}", op->name, error.what());
  }
}

Array index_by_masks(RunOne run_one, const ir::Call<Array>& call) {
  const auto dims = call.get<std::optional<Axes>>(call.arguments.size() - 1);
  const auto [input, indices, added] = in_name_of(call.op, [&] {
    return unmask(run_one, call.operands[0], call.get<std::vector<Array>>(1), dims);
  });
  if (call.op->name == "index") {
    return run_one(ir::make_call<Array>("index", input, indices, dims));
  }
  const Array result = run_one(ir::make_call<Array>("index_put", input, indices, call.get<Array>(2),
                                                    call.get<bool>(3), dims));
  return run_one(ir::make_call<Array>("squeeze", result, added));
}

Array masked_select(RunOne run_one, const ir::Call<Array>& call) {
  const Array& input = call.operands[0];
  const Array& mask = call.operands[1];
  const ir::Shape sizes = in_name_of(call.op, [&] {
    if (mask.dtype != DType::boolean) {
      fail(Error::Kind::dtype, "the mask must be bool, got {}", name_of(mask.dtype));
    }
    return ir::broadcast_shapes(input.type().sizes, mask.type().sizes);
  });
  const auto expanded = [&](const Array& array) {
    return run_one(ir::make_call<Array>("expand", array, sizes));
  };
  return run_one(ir::make_call<Array>("index", expanded(input), std::vector{expanded(mask)}));
}

}  // namespace

std::optional<Array> run_if_sized_by_values(const ir::Call<Array>& call, RunOne run_one) {
  const std::string_view name = call.op->name;
  if (name == "nonzero") {
    return nonzero(call.operands[0]);
  }
  if (name == "masked_select") {
    return masked_select(run_one, call);
  }
  if (name != "index" && name != "index_put") {
    return std::nullopt;
  }
  const auto indices = call.get<std::vector<Array>>(1);
  const bool has_kernel = name == "index_put" && indices.size() == 1;
  if (has_kernel || std::ranges::none_of(indices, ir::is_mask, &Array::dtype)) {
    return std::nullopt;
  }
  return index_by_masks(run_one, call);
}

}  // namespace frit::runtime::eager
