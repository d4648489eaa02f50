#include <frit/ops/views.h>

#include "frontend/dispatch/dispatch.h"

namespace frit {

using frontend::dispatch;
using frontend::dispatch_many;

Tensor alias(const Tensor& input) {
  return dispatch("alias", input);
}

Tensor detach(const Tensor& input) {
  return dispatch("detach", input);
}

Tensor view(const Tensor& input, const Sizes& size) {
  return dispatch("view", input, size);
}

Tensor reshape(const Tensor& input, const Sizes& shape) {
  return dispatch("reshape", input, shape);
}

Tensor flatten(const Tensor& input, const Dim& start_dim, const Dim& end_dim) {
  return dispatch("flatten", input, start_dim, end_dim);
}

Tensor unflatten(const Tensor& input, const Dim& dim, const Sizes& sizes) {
  return dispatch("unflatten", input, dim, sizes);
}

Tensor contiguous(const Tensor& input) {
  return dispatch("contiguous", input);
}

Tensor squeeze(const Tensor& input, const Dims& dim) {
  return dispatch("squeeze", input, dim);
}

Tensor unsqueeze(const Tensor& input, const Dim& dim) {
  return dispatch("unsqueeze", input, dim);
}

Tensor permute(const Tensor& input, const Dims& dims) {
  return dispatch("permute", input, dims);
}

Tensor transpose(const Tensor& input, const Dim& dim0, const Dim& dim1) {
  return dispatch("transpose", input, dim0, dim1);
}

Tensor t(const Tensor& input) {
  return dispatch("t", input);
}

Tensor movedim(const Tensor& input, const Dims& source, const Dims& destination) {
  return dispatch("movedim", input, source, destination);
}

Tensor expand(const Tensor& input, const Sizes& size) {
  return dispatch("expand", input, size);
}

Tensor expand_as(const Tensor& input, const Tensor& other) {
  return dispatch("expand_as", input, other);
}

Tensor broadcast_to(const Tensor& input, const Sizes& size) {
  return dispatch("broadcast_to", input, size);
}

Tensor slice(const Tensor& input, const Dim& dim, const std::optional<Size>& start,
             const std::optional<Size>& end, const Size& step) {
  return dispatch("slice", input, dim, start, end, step);
}

Tensor narrow(const Tensor& input, const Dim& dim, const Size& start, const Size& length) {
  return dispatch("narrow", input, dim, start, length);
}

Tensor select(const Tensor& input, const Dim& dim, const Size& index) {
  return dispatch("select", input, dim, index);
}

Tensor diagonal(const Tensor& input, const Size& offset, const Dim& dim1, const Dim& dim2) {
  return dispatch("diagonal", input, offset, dim1, dim2);
}

Tensor unfold(const Tensor& input, const Dim& dimension, const Size& size, const Size& step) {
  return dispatch("unfold", input, dimension, size, step);
}

std::vector<Tensor> chunk(const Tensor& input, std::int64_t chunks, const Dim& dim) {
  return dispatch_many("chunk", input, chunks, dim);
}

std::vector<Tensor> unsafe_chunk(const Tensor& input, std::int64_t chunks, const Dim& dim) {
  return dispatch_many("unsafe_chunk", input, chunks, dim);
}

std::vector<Tensor> split(const Tensor& input, const Size& split_size, const Dim& dim) {
  return dispatch_many("split", input, split_size, dim);
}

std::vector<Tensor> unsafe_split(const Tensor& input, const Size& split_size, const Dim& dim) {
  return dispatch_many("unsafe_split", input, split_size, dim);
}

std::vector<Tensor> split_with_sizes(const Tensor& input, const Sizes& split_sizes,
                                     const Dim& dim) {
  return dispatch_many("split_with_sizes", input, split_sizes, dim);
}

std::vector<Tensor> unsafe_split_with_sizes(const Tensor& input, const Sizes& split_sizes,
                                            const Dim& dim) {
  return dispatch_many("unsafe_split_with_sizes", input, split_sizes, dim);
}

std::vector<Tensor> detail::split_in_sections(const Tensor& input, std::int64_t sections,
                                              const Dim& dim) {
  return dispatch_many("tensor_split", input, sections, dim);
}

std::vector<Tensor> tensor_split(const Tensor& input, const Sizes& indices, const Dim& dim) {
  return dispatch_many("tensor_split.indices", input, indices, dim);
}

std::vector<Tensor> unbind(const Tensor& input, const Dim& dim) {
  return dispatch_many("unbind", input, dim);
}

}  // namespace frit
