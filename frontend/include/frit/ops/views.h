#pragma once

#include <frit/tensor.h>

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <vector>

// Ops whose results share their input's memory, so that a write to one is seen in the other.
namespace frit {

Tensor alias(const Tensor& input);
Tensor detach(const Tensor& input);

/// One size may be -1. Raises if the strides do not permit a view.
Tensor view(const Tensor& input, const Sizes& size);
/// A view where the strides permit one, else a copy.
Tensor reshape(const Tensor& input, const Sizes& shape);
/// Merges the axes from `start_dim` to `end_dim`, both included. May copy, as `reshape` does.
Tensor flatten(const Tensor& input, const Dim& start_dim = 0, const Dim& end_dim = -1);
Tensor unflatten(const Tensor& input, const Dim& dim, const Sizes& sizes);
/// A view if the input is contiguous, else a copy.
Tensor contiguous(const Tensor& input);
/// Drops those of the axes, by default of all axes, whose size is 1.
Tensor squeeze(const Tensor& input, const Dims& dim = {});
Tensor unsqueeze(const Tensor& input, const Dim& dim);

Tensor permute(const Tensor& input, const Dims& dims);
Tensor transpose(const Tensor& input, const Dim& dim0, const Dim& dim1);
/// Transposes a matrix, and leaves lower ranks as they are.
Tensor t(const Tensor& input);
Tensor movedim(const Tensor& input, const Dims& source, const Dims& destination);

/// Stretches axes of size 1 and adds leading ones. A size of -1 keeps the axis as it is.
Tensor expand(const Tensor& input, const Sizes& size);
Tensor expand_as(const Tensor& input, const Tensor& other);
Tensor broadcast_to(const Tensor& input, const Sizes& size);

/// Python's `start:end:step`, with a positive step. Bounds past the ends are clamped.
Tensor slice(const Tensor& input, const Dim& dim, const std::optional<Size>& start = {},
             const std::optional<Size>& end = {}, const Size& step = 1);
Tensor narrow(const Tensor& input, const Dim& dim, const Size& start, const Size& length);
Tensor select(const Tensor& input, const Dim& dim, const Size& index);
/// Replaces the two axes with a last one. A positive offset lies above the main diagonal.
Tensor diagonal(const Tensor& input, const Size& offset = 0, const Dim& dim1 = 0,
                const Dim& dim2 = 1);
/// Windows of `size` elements, `step` apart, along a new last axis.
Tensor unfold(const Tensor& input, const Dim& dimension, const Size& size, const Size& step);

// Splits give at most 2^20 pieces, or 2^16 in a compiled function, which is tied to their number
// and not to their sizes. Each unsafe form gives the same views as its safe one.

/// Pieces of ceil(size / chunks) elements, so there may be fewer than `chunks`: 5 in 4 gives 2, 2
/// and 1. An empty axis gives `chunks` empty pieces.
std::vector<Tensor> chunk(const Tensor& input, std::int64_t chunks, const Dim& dim = 0);
std::vector<Tensor> unsafe_chunk(const Tensor& input, std::int64_t chunks, const Dim& dim = 0);
/// Pieces of `split_size` elements; the last may be shorter.
std::vector<Tensor> split(const Tensor& input, const Size& split_size, const Dim& dim = 0);
std::vector<Tensor> unsafe_split(const Tensor& input, const Size& split_size, const Dim& dim = 0);
std::vector<Tensor> split_with_sizes(const Tensor& input, const Sizes& split_sizes,
                                     const Dim& dim = 0);
std::vector<Tensor> unsafe_split_with_sizes(const Tensor& input, const Sizes& split_sizes,
                                            const Dim& dim = 0);
namespace detail {
std::vector<Tensor> split_in_sections(const Tensor& input, std::int64_t sections, const Dim& dim);
}
/// Exactly `sections` pieces, whose sizes differ by at most one. It is a template so that no
/// compiler takes a list in braces for a number.
template <std::convertible_to<std::int64_t> Count>
std::vector<Tensor> tensor_split(const Tensor& input, const Count& sections, const Dim& dim = 0) {
  return detail::split_in_sections(input, sections, dim);
}
/// The slices between one index and the next.
std::vector<Tensor> tensor_split(const Tensor& input, const Sizes& indices, const Dim& dim = 0);
std::vector<Tensor> unbind(const Tensor& input, const Dim& dim = 0);

// A list in braces is a list, even if it holds one number.
inline std::vector<Tensor> split(const Tensor& input, std::initializer_list<Size> split_sizes,
                                 const Dim& dim = 0) {
  return split_with_sizes(input, split_sizes, dim);
}

}  // namespace frit
