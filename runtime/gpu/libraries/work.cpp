#include "runtime/gpu/libraries/work.h"

#include <algorithm>
#include <bit>

#include "ir/ops/primitives/vendors.h"

namespace frit::runtime::gpu {
namespace {

struct ArgumentWords {
  Signature& words;

  void operator()(const auto& /*other*/) const {}
  void operator()(bool flag) const { words.push_back(flag ? 1 : 0); }
  void operator()(double real) const { words.push_back(std::bit_cast<std::int64_t>(real)); }
  void operator()(DType dtype) const { words.push_back(static_cast<std::int64_t>(dtype)); }
  void operator()(const ir::SymInt& integer) const { words.push_back(integer.constant()); }
  void operator()(const ir::Shape& integers) const {
    words.push_back(std::ssize(integers));
    std::ranges::for_each(integers, *this);
  }
};

std::size_t bytes_of(std::span<const Array> arrays) {
  std::size_t bytes = 0;
  for (const Array& array : arrays) {
    bytes += array.numel() * size_of(array.dtype);
  }
  return bytes;
}

Array in_logical_order(Array tensor, bool is_channels_last) {
  if (tensor.rank() == 3) {
    tensor.sizes.insert(tensor.sizes.begin() + (is_channels_last ? 1 : 2), 1);
  }
  // The libraries tell the layout from the strides, even those of axes whose size is 1.
  tensor.strides.resize(tensor.sizes.size());
  std::int64_t stride = 1;
  for (std::int64_t axis = tensor.rank(); axis-- > 0; stride *= tensor.sizes[axis]) {
    tensor.strides[axis] = stride;
  }
  if (is_channels_last) {
    for (Extents* extents : {&tensor.sizes, &tensor.strides}) {
      std::rotate(extents->begin() + 1, extents->end() - 1, extents->end());
    }
  }
  return tensor;
}

ir::Axes at_least_two(ir::Axes values, std::int64_t neutral) {
  if (values.size() == 1) {
    values.insert(values.begin(), neutral);
  }
  return values;
}

}  // namespace

Signature signature_of(const Work& work) {
  Signature words{static_cast<std::int64_t>(work.call.op->traits.kind)};
  for (const ir::Argument& argument : work.call.arguments) {
    words.push_back(static_cast<std::int64_t>(argument.index()));
    std::visit(ArgumentWords{words}, argument);
  }
  for (const Array& operand : work.call.operands) {
    words.push_back(static_cast<std::int64_t>(operand.dtype));
    words.insert(words.end(), operand.sizes.begin(), operand.sizes.end());
  }
  return words;
}

std::size_t most_workspace_for(const Work& work) {
  constexpr std::size_t always_allowed = std::size_t{256} << 20;
  return always_allowed + (4 * (bytes_of(work.call.operands) + bytes_of(work.results)));
}

std::optional<Convolution> Convolution::of(const Work& work) {
  const auto given = ir::as<ir::prim::VendorConvolution>(work.call);
  const auto tensor = [&](const std::optional<Array>& operand) {
    return in_logical_order(operand.value_or(work.results.front()), given.is_channels_last);
  };
  const Wanted gradient = given.images ? Wanted::filters : Wanted::images;
  Convolution made{.wanted = given.maps ? gradient : Wanted::maps,
                   .images = tensor(given.images),
                   .filters = tensor(given.filters),
                   .maps = tensor(given.maps),
                   .groups = given.groups,
                   .strides = at_least_two(given.strides, 1),
                   .dilations = at_least_two(given.dilations, 1),
                   .padding_before = at_least_two(given.padding_before, 0),
                   .padding_after = at_least_two(given.padding_after, 0),
                   .is_deterministic = given.is_deterministic};
  if (made.images.numel() == 0 || made.filters.numel() == 0 || made.maps.numel() == 0) {
    return std::nullopt;
  }
  for (std::size_t axis = 0; axis < made.strides.size(); ++axis) {
    const std::int64_t padded =
        made.padding_before[axis] + made.images.sizes[axis + 2] + made.padding_after[axis];
    const std::int64_t room = padded - ((made.filters.sizes[axis + 2] - 1) * made.dilations[axis]);
    if (room < 1 || made.maps.sizes[axis + 2] != ((room - 1) / made.strides[axis]) + 1) {
      return std::nullopt;
    }
  }
  return made;
}

}  // namespace frit::runtime::gpu
