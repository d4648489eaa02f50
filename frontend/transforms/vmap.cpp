#include <frit/ops/copies.h>
#include <frit/ops/views.h>
#include <frit/transforms.h>

#include <algorithm>

#include "frontend/dispatch/devices.h"
#include "frontend/dispatch/dispatch.h"
#include "frontend/trace/control_flow.h"
#include "frontend/transforms/closure.h"
#include "ir/ops/axes.h"
#include "ir/ops/primitives/transforms.h"

namespace frit::detail {
namespace {

using frontend::Closure;
using Vmap = ir::prim::Vmap<Tensor>;

Tensor moved(const Tensor& tensor, std::int64_t from, std::int64_t to, std::string_view which) {
  const std::int64_t rank = tensor.defined() ? tensor.rank() : 0;
  for (const std::int64_t axis : {from, to}) {
    if (axis < -rank || axis >= rank) {
      fail(Error::Kind::shape, "vmap: {} is {}, which a tensor of rank {} does not have", which,
           axis, rank);
    }
  }
  return from == to ? tensor : movedim(tensor, from, to);
}

ir::TensorType slice_type(const Tensor& stack, const Size& size) {
  if (stack.size(0) != size) {
    fail(Error::Kind::shape, "vmap: the mapped axes must have one size, got {} and {}",
         ir::example_of(frontend::sym_int_of(size)),
         ir::example_of(frontend::sym_int_of(stack.size(0))));
  }
  const ir::TensorType whole = frontend::type_of(stack);
  ir::TensorType slice = ir::slice_of(whole, whole.sizes.front(), "an argument");
  if (std::ranges::any_of(whole.names | std::views::drop(1), std::not_fn(&std::string::empty))) {
    slice.names.assign(whole.names.begin() + 1, whole.names.end());
  }
  return slice;
}

/// The call on `size` slices, which `rows` are for the mapped operands.
Tensors call_on(const Closure& function, Vmap call, const Size& size,
                std::span<const Tensor> rows) {
  call.size = frontend::sym_int_of(size);
  for (std::size_t index = 0; index < rows.size(); ++index) {
    call.operands[call.mapped[index]] = rows[index];
  }
  return function.dispatch(ir::call_of(call));
}

/// A loop over whole chunks, and then one call for the rest.
Tensors call_in_chunks(const Closure& function, const Vmap& call, std::int64_t chunk) {
  const Size size = frontend::make_size(call.size);
  const Size count = size / chunk;
  const Size rest = size - count * chunk;
  Tensors chunks;
  Tensors last;
  for (const std::int64_t position : call.mapped) {
    const Tensor& operand = call.operands[position];
    chunks.push_back(unflatten(narrow(operand, 0, 0, count * chunk), 0, {count, chunk}));
    last.push_back(narrow(operand, 0, count * chunk, rest));
  }
  const frontend::Block body = [&](std::span<const Tensor> parameters) {
    return call_on(function, call, chunk, parameters.subspan(1));
  };
  const Tensors stacks = frontend::run_control_flow(
      frontend::For{.body = body, .count = count, .xs = chunks, .has_ys = true});
  Tensors results = call_on(function, call, rest, last);
  for (std::int64_t index = 0; index < std::ssize(results); ++index) {
    if (!std::ranges::binary_search(call.shared, index)) {
      results[index] = cat({flatten(stacks[index], 0, 1), results[index]});
    }
  }
  return results;
}

}  // namespace

Tensors vmap_on_tensors(const FlatFunction& function, const Tensors& inputs, const BatchAxes& axes,
                        Randomness randomness, std::optional<std::int64_t> chunk_size) {
  if (inputs.empty()) {
    fail(Error::Kind::argument, "vmap: at least one tensor must be mapped");
  }
  if (chunk_size && *chunk_size < 1) {
    fail(Error::Kind::argument, "chunk_size must be at least 1, got {}", *chunk_size);
  }
  Tensors stacks;
  std::vector<frontend::NestedParameter> slices;
  const auto first_slice = [](const Tensor& stack) { return select(stack, 0, 0); };
  for (const Tensor& input : inputs) {
    stacks.push_back(moved(input, axes.in.at(stacks.size()), 0, "an entry of in_dims"));
    const ir::TensorType type = slice_type(stacks.back(), stacks.front().size(0));
    slices.push_back({type, input.device(), stacks.back(), first_slice});
  }
  const Size size = stacks.front().size(0);
  const Closure traced(function, slices);
  traced.refuse_shared_memory(stacks);
  Vmap call{traced.graph(), frontend::sym_int_of(size), ir::joined(stacks, traced.captures()),
            ir::axis_range(0, std::ssize(stacks))};

  for (const std::size_t key : traced.random_keys()) {
    if (randomness == Randomness::error) {
      fail(Error::Kind::argument,
           "vmap: the function draws random numbers; say whether the batch "
           "shares them, with a randomness of same or different");
    }
    if (randomness == Randomness::different) {
      const frontend::DefaultDevice scope(traced.device());
      call.operands[key] = frontend::dispatch("random_bits", Sizes{size});
      call.mapped.push_back(static_cast<std::int64_t>(key));
    }
  }
  std::int64_t result = 0;
  for (; std::cmp_less(result, traced.output_count()); ++result) {
    if (!axes.out(result)) {
      call.shared.push_back(result);
    }
  }
  for (const std::size_t input : traced.written()) {
    if (input >= stacks.size()) {
      call.shared.push_back(result);
    }
    ++result;
  }

  const Tensors results = chunk_size && size > *chunk_size
                              ? call_in_chunks(traced, call, *chunk_size)
                              : traced.dispatch(ir::call_of(call));
  Tensors values = traced.finish(results, call.operands).outputs.values;
  for (std::size_t index = 0; index < values.size(); ++index) {
    if (const std::optional<std::int64_t> axis = axes.out(index)) {
      values[index] = moved(values[index], 0, *axis, "an entry of out_dims");
    }
  }
  return values;
}

std::vector<std::optional<std::int64_t>> dims_of_tensors(
    const std::vector<std::optional<std::int64_t>>& in_dims,
    const std::vector<std::size_t>& counts) {
  if (in_dims.size() != 1 && in_dims.size() != counts.size()) {
    fail(Error::Kind::argument, "vmap: in_dims has {} entries, but there are {} arguments",
         in_dims.size(), counts.size());
  }
  std::vector<std::optional<std::int64_t>> dims;
  for (std::size_t argument = 0; argument < counts.size(); ++argument) {
    dims.insert(dims.end(), counts[argument], in_dims[in_dims.size() == 1 ? 0 : argument]);
  }
  return dims;
}

}  // namespace frit::detail
