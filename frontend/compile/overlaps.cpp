#include "frontend/compile/overlaps.h"

#include <frit/ops/views.h>

#include <algorithm>
#include <numeric>

#include "frontend/dispatch/access.h"
#include "frontend/dispatch/dispatch.h"
#include "frontend/trace/replay.h"
#include "ir/types/layout.h"

namespace frit::frontend {
namespace {

using ir::SymInt;
using runtime::Array;

const std::byte* begin_of(const Array& array) {
  return array.data + byte_range(array).begin;
}

const std::byte* end_of(const Array& array) {
  return array.data + byte_range(array).end;
}

/// Inputs, by their positions, whose memory forms one range. They are in the order of their starts.
using Cluster = std::vector<std::size_t>;

std::vector<Cluster> clusters_of(const Inputs& inputs) {
  Cluster order(inputs.arrays.size());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](std::size_t input) { return inputs.arrays[input]->numel() == 0; });
  std::ranges::stable_sort(order, {}, [&](auto input) { return begin_of(*inputs.arrays[input]); });
  std::vector<Cluster> clusters;
  const std::byte* reach = nullptr;
  for (const std::size_t input : order) {
    if (begin_of(*inputs.arrays[input]) >= reach) {
      clusters.emplace_back();
    }
    clusters.back().push_back(input);
    reach = std::max(reach, end_of(*inputs.arrays[input]));
  }
  return clusters;
}

bool has_written_overlap(const Cluster& cluster, const Variant& variant, const Inputs& inputs) {
  return std::ranges::any_of(cluster, [&](std::size_t written) {
    const auto overlaps = [&](std::size_t other) {
      return other != written && may_overlap(*inputs.arrays[written], *inputs.arrays[other]);
    };
    return std::ranges::count(variant.written_inputs, written) > 0 &&
           std::ranges::any_of(cluster, overlaps);
  });
}

bool is_same_view(const Array& left, const Array& right) {
  return left.data == right.data && left.type() == right.type();
}

/// A vector over all of the cluster's memory. Code may write the whole of it back, so there is none
/// if any of it belongs to no input.
std::optional<Array> covering_vector(const Cluster& cluster, const Inputs& inputs) {
  const Array& first = *inputs.arrays[cluster.front()];
  const auto width = static_cast<std::int64_t>(size_of(first.dtype));
  std::byte* const start = first.data + byte_range(first).begin;
  const std::byte* covered = start;
  const std::byte* end = start;
  for (const std::size_t input : cluster) {
    const Array& array = *inputs.arrays[input];
    if (array.dtype != first.dtype || array.is_number || (array.data - start) % width != 0) {
      return std::nullopt;
    }
    const bool has_gaps =
        end_of(array) - begin_of(array) > array.numel() * width || may_overlap_itself(array);
    if (!has_gaps && begin_of(array) <= covered) {
      covered = std::max(covered, end_of(array));
    }
    end = std::max(end, end_of(array));
  }
  if (covered != end) {
    return std::nullopt;
  }
  return Array{first.dtype, {(end - start) / width}, {1}, start, first.owner};
}

/// The view of a vector that has the type's sizes, strides and offset.
Tensor strided_view(const Tensor& vector, const ir::TensorType& type) {
  const ir::Axes order = ir::stride_order(type);
  const ir::TensorType ordered = ir::permuted(type, order);
  Sizes sizes;
  std::ranges::transform(ordered.sizes, std::back_inserter(sizes), make_size);
  const auto restored = [&](const Tensor& view) {
    return dispatch("permute", view, ir::inverse_permutation(order));
  };
  if (ir::is_contiguous(ordered)) {
    const Tensor run = narrow(vector, 0, make_size(type.offset), make_size(type.numel()));
    return restored(dispatch("view", run, sizes));
  }
  // How far each axis leads from its first element to its last.
  ir::Shape reaches;
  std::vector<bool> is_reversed;
  SymInt start = type.offset;
  SymInt length = 1;
  for (std::int64_t axis = 0; axis < type.rank(); ++axis) {
    const SymInt reach = (ordered.sizes[axis] - 1) * ordered.strides[axis];
    is_reversed.push_back(!ir::guard_at_most(0, reach));
    reaches.push_back(is_reversed.back() ? -reach : reach);
    start = is_reversed.back() ? start + reach : start;
    length = length + reaches.back();
  }
  // The last axis holds what the remaining axes span, and each of those is unfolded from it.
  Tensor view = narrow(vector, 0, make_size(start), make_size(length));
  for (std::int64_t axis = 0; axis < type.rank(); ++axis) {
    if (ir::guard_equal(reaches[axis], 0)) {
      view = unsqueeze(view, axis);
      continue;
    }
    length = length - reaches[axis];
    const SymInt step = is_reversed[axis] ? -ordered.strides[axis] : ordered.strides[axis];
    view = unfold(view, axis, make_size(length), make_size(step));
    view = is_reversed[axis] ? dispatch("reverse", view, axis) : view;
  }
  return restored(expand(select(view, -1, 0), sizes));
}

/// Where the merged call finds one of the graph's inputs.
struct Place {
  std::size_t tensor = 0;
  /// If that tensor is a covering vector, the scalar argument that has the input's offset in it.
  std::optional<std::size_t> offset = {};
};

/// The scalar arguments begin with the values of the variant's symbols.
detail::Leaves replay_merged(const Variant& variant, std::span<const Place> places,
                             const detail::Leaves& arguments) {
  ir::Shape integers;
  for (const Scalar& scalar : arguments.scalars) {
    integers.push_back(sym_int_of(scalar.to_size()));
  }
  const ir::Graph& graph = variant.traced.graph;
  std::vector<Tensor> inputs;
  for (const Place& place : places) {
    Tensor tensor = arguments.tensors[place.tensor];
    if (place.offset) {
      ir::TensorType type = graph.type_of(graph.inputs()[inputs.size()]);
      const auto bind = [&](const SymInt& value) { return bound(value, integers); };
      std::ranges::transform(type.sizes, type.sizes.begin(), bind);
      std::ranges::transform(type.strides, type.strides.begin(), bind);
      type.offset = integers[*place.offset];
      tensor = strided_view(tensor, type);
      tensor = type.names.empty() ? tensor : tensor.with_names(type.names);
    }
    inputs.push_back(std::move(tensor));
  }
  return {.tensors = replay(graph, inputs, integers)};
}

}  // namespace

std::optional<MergedCall> merge_overlaps(const Variant& variant, const Inputs& inputs,
                                         std::span<const std::int64_t> symbols) {
  const auto repeats = [&](std::size_t input) { return may_overlap_itself(*inputs.arrays[input]); };
  if (variant.device.is_gpu() || std::ranges::any_of(variant.written_inputs, repeats)) {
    return std::nullopt;
  }
  detail::Leaves arguments;
  std::vector<Place> places;
  for (const Array* array : inputs.arrays) {
    places.push_back({arguments.tensors.size()});
    arguments.tensors.push_back(make_tensor(*array));
  }
  std::ranges::copy(symbols, std::back_inserter(arguments.scalars));
  for (const Cluster& cluster : clusters_of(inputs)) {
    if (!has_written_overlap(cluster, variant, inputs)) {
      continue;
    }
    const Array& first = *inputs.arrays[cluster.front()];
    const bool are_same = std::ranges::all_of(
        cluster, [&](std::size_t input) { return is_same_view(*inputs.arrays[input], first); });
    std::optional<Array> base = are_same ? first : covering_vector(cluster, inputs);
    if (!base) {
      return std::nullopt;
    }
    for (const std::size_t input : cluster) {
      places[input].tensor = cluster.front();
      if (!are_same) {
        places[input].offset = arguments.scalars.size();
        arguments.scalars.emplace_back((inputs.arrays[input]->data - base->data) /
                                       static_cast<std::int64_t>(size_of(base->dtype)));
      }
      arguments.structure += fmt::format("{} in {} at {};", input, cluster.front(),
                                         places[input].offset.value_or(SIZE_MAX));
      // What is left in its place must overlap nothing.
      arguments.tensors[input] = make_tensor(Array{first.dtype, {0}, {1}});
    }
    base->read_only = false;
    arguments.tensors[cluster.front()] = make_tensor(*std::move(base));
  }

  const auto body = [&](const detail::Leaves& given) {
    return replay_merged(variant, places, given);
  };
  try {
    VariantCache::Match match = variant.merged->find_or_compile(body, arguments);
    if (match.variant != nullptr) {
      return MergedCall{std::move(match), std::move(arguments)};
    }
  } catch (const Error& error) {
    // If an op refuses these views, running op by op makes the writes that precede it, and raises.
    if (error.kind() == Error::Kind::internal) {
      throw;
    }
  }
  return std::nullopt;
}

detail::Leaves results_of(const Variant& variant, const Inputs& inputs,
                          std::span<const std::int64_t> symbols, detail::Leaves merged) {
  detail::Leaves results = variant.plain_results(symbols);
  results.tensors = std::move(merged.tensors);
  // A view of an input must keep that input alive, and not the first of its cluster.
  for (std::size_t index = 0; index < results.tensors.size(); ++index) {
    const ir::Returned& returned = variant.program().boundary.results[index];
    if (returned.base == ir::Returned::Base::input) {
      Array view = layout_of(results.tensors[index]);
      view.owner = inputs.arrays[returned.index]->owner;
      view.read_only = inputs.arrays[returned.index]->read_only;
      results.tensors[index] = make_tensor(std::move(view));
    }
  }
  return results;
}

}  // namespace frit::frontend
