#pragma once

#include <frit/tensor.h>

#include <optional>
#include <string_view>
#include <vector>

// Ops that read a tensor at positions given by another, of i64 or i32. An index out of range
// raises, as does a negative one unless noted.
namespace frit {

/// For dim 1: result[i][j] = input[i][index[i][j]].
Tensor gather(const Tensor& input, const Dim& dim, const Tensor& index);
Tensor index_select(const Tensor& input, const Dim& dim, const Tensor& index);
/// The row of `weight` for each index in `input`.
Tensor embedding(const Tensor& input, const Tensor& weight);
/// The "sum", "mean" or "max" of those rows for each bag of indices, and zeros for an empty bag. A
/// bag is a row of `input`, or the part of a vector from one of `offsets` to the next. With
/// `include_last_offset`, the last offset only ends a bag. Indices equal to `padding_idx` are
/// skipped.
Tensor embedding_bag(const Tensor& input, const Tensor& weight,
                     const std::optional<Tensor>& offsets = {}, std::string_view mode = "mean",
                     const std::optional<Tensor>& per_sample_weights = {},
                     bool include_last_offset = false, const std::optional<Size>& padding_idx = {});
/// The "sum", "prod", "mean", "max" or "min" of each run of `data` along `axis`. The runs are given
/// by their `lengths`, which must cover the axis unless `unsafe` is set, or go from one of
/// `offsets` to the next. Both have the axes of `data` up to `axis`. `initial` joins every run.
Tensor segment_reduce(const Tensor& data, std::string_view reduce,
                      const std::optional<Tensor>& lengths = {},
                      const std::optional<Tensor>& offsets = {}, std::int64_t axis = 0,
                      bool unsafe = false, std::optional<double> initial = {});

/// As `gather`, but the other axes broadcast and negative indices count from the end. With no
/// `dim`, it is `gather` on both tensors flattened.
Tensor take_along_dim(const Tensor& input, const Tensor& indices,
                      const std::optional<Dim>& dim = {});

/// Python's `input[i, j]` is `index(input, {i, j})`, and `input[:, i]` is `index(input, {i}, 1)`.
/// The indices broadcast together, and negative ones count from the end. A mask, of bool or u8,
/// stands for the positions of its true elements, and takes one of `dims` for each of its axes.
Tensor index(const Tensor& input, const std::vector<Tensor>& indices, const Dims& dims = {});

/// Where each element of `input` would be inserted in a row that ascends: before the elements that
/// equal it, or with `right` after them. `sorted_sequence` is one row for all elements, or has a
/// row for each row of `input`. If its rows do not ascend, `sorter` must be their `argsort`.
Tensor searchsorted(const Tensor& sorted_sequence, const Operand& input, bool out_int32 = false,
                    bool right = false, const std::optional<Tensor>& sorter = {});
/// As `searchsorted`, in one row of boundaries.
Tensor bucketize(const Operand& input, const Tensor& boundaries, bool out_int32 = false,
                 bool right = false);

/// The first `size` rows of `nonzero`, followed by rows of `fill_value` if there are fewer.
Tensor nonzero_static(const Tensor& input, const Size& size, const Size& fill_value = -1);
/// Each position of a vector, as many times as its element says. Raises unless they add up to
/// `output_size`.
Tensor repeat_interleave(const Tensor& repeats, const Size& output_size);
/// How many elements lie in each of `bins` equal parts of the range from `min` to `max`. If those
/// are equal, the range is that of the input. The counts have the input's dtype.
Tensor histc(const Tensor& input, const Size& bins = 100, double min = 0, double max = 0);
/// How often each integer below `length` occurs in a vector, or the sum of its weights. Any other
/// integer raises.
Tensor bincount(const Tensor& input, const std::optional<Tensor>& weights, const Size& length);

// The sizes of these results depend on data, as do those of `index` with a mask. On a GPU, such a
// call waits for the work that is queued.

/// The only element of an integer tensor, as a size that a compiled function may use. Raises if it
/// is negative.
Size as_size(const Tensor& count);

/// The indices of the elements that are not zero, one element to a row, in row-major order.
Tensor nonzero(const Tensor& input);
/// The elements where the mask is true, as a vector. The two broadcast together.
Tensor masked_select(const Tensor& input, const Tensor& mask);

/// The distinct elements in ascending order or, with a `dim`, the distinct slices along it. Each
/// NaN is distinct.
Tensor unique(const Tensor& input, const std::optional<Dim>& dim = {});
/// The first of each run of equal elements, or of equal slices.
Tensor unique_consecutive(const Tensor& input, const std::optional<Dim>& dim = {});

struct Unique {
  Tensor values;
  /// For each of the input's elements or slices, its position among the values.
  Tensor inverse;
  Tensor counts;
};
Unique unique_all(const Tensor& input, const std::optional<Dim>& dim = {});
Unique unique_consecutive_all(const Tensor& input, const std::optional<Dim>& dim = {});

/// Each slice along `dim`, or each element, as many times as `repeats` says. That is one count for
/// all, or a vector with a count for each.
Tensor repeat_interleave(const Tensor& input, const Operand& repeats,
                         const std::optional<Dim>& dim);
/// As long as the counts add up to.
Tensor repeat_interleave(const Tensor& repeats);
/// With a count for each integer up to the largest.
Tensor bincount(const Tensor& input, const std::optional<Tensor>& weights = {});

}  // namespace frit
