#include "values.h"

#include <algorithm>
#include <numeric>

#include "runtime/eager/elements.h"

namespace frit::testing::mock {

Values Values::filled(const Index& sizes, double value) {
  const auto count = std::reduce(sizes.begin(), sizes.end(), std::int64_t{1}, std::multiplies());
  return {sizes, std::vector<double>(count, value)};
}

Values Values::read(const runtime::Array& array) {
  return {array.sizes, runtime::eager::read_elements<double>(array)};
}

double& Values::at(const Index& index, const Index* whole) {
  std::int64_t position = 0;
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    const std::int64_t own = index[axis] / (whole != nullptr ? (*whole)[axis] / sizes[axis] : 1);
    position = (position * sizes[axis]) + own;
  }
  return elements.at(position);
}

void for_each_index(const Index& sizes, const std::function<void(const Index&)>& visit) {
  Index index(sizes.size());
  for (std::size_t axis = 1; axis > 0;) {
    visit(index);
    for (axis = sizes.size(); axis > 0 && ++index[axis - 1] == sizes[axis - 1]; --axis) {
      index[axis - 1] = 0;
    }
  }
}

bool is_packed(const runtime::Array& tensor, bool is_channels_last) {
  Index order(tensor.rank());
  std::iota(order.begin(), order.end(), 0);
  if (is_channels_last) {
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  }
  std::int64_t stride = 1;
  return std::all_of(order.rbegin(), order.rend(), [&](std::int64_t axis) {
    return tensor.strides[axis] == std::exchange(stride, stride * tensor.sizes[axis]);
  });
}

bool Convolution::fits(const Index& images, const Index& filters, const Index& maps) const {
  const std::size_t rank = strides.size() + 2;
  bool fits = (rank == 4 || rank == 5) && images.size() == rank && filters.size() == rank &&
              maps.size() == rank && images[0] == maps[0] && filters[0] == maps[1] &&
              images[1] % filters[1] == 0 && filters[0] % (images[1] / filters[1]) == 0;
  for (std::size_t axis = 0; fits && axis < strides.size(); ++axis) {
    const std::int64_t reach = ((filters[axis + 2] - 1) * dilations[axis]) + 1;
    const std::int64_t padded = images[axis + 2] + padding_before[axis] + padding_after[axis];
    fits = maps[axis + 2] == 1 + ((padded - reach) / strides[axis]);
  }
  return fits;
}

void Convolution::compute(std::array<Values, 3>& tensors, std::size_t wanted) const {
  auto& [images, filters, maps] = tensors;
  std::ranges::fill(tensors[wanted].elements, 0);
  const std::int64_t channels = filters.sizes[1];
  const std::int64_t features = filters.sizes[0] / (images.sizes[1] / channels);
  Index outputs = maps.sizes;
  outputs[1] = 1;
  Index in_images(outputs.size());
  Index in_maps;
  for_each_index(outputs, [&](const Index& output) {
    in_maps = output;
    in_images[0] = output[0];
    for_each_index(filters.sizes, [&](const Index& tap) {
      in_maps[1] = tap[0];
      in_images[1] = (tap[0] / features * channels) + tap[1];
      for (std::size_t axis = 0; axis < strides.size(); ++axis) {
        std::int64_t& at = in_images[axis + 2];
        at = (output[axis + 2] * strides[axis]) + (tap[axis + 2] * dilations[axis]) -
             padding_before[axis];
        if (at < 0 || at >= images.sizes[axis + 2]) {
          return;
        }
      }
      const std::array terms{&images.at(in_images), &filters.at(tap), &maps.at(in_maps)};
      *terms[wanted] += *terms[(wanted + 1) % 3] * *terms[(wanted + 2) % 3];
    });
  });
}

}  // namespace frit::testing::mock
