#pragma once

#include <frit/tensor.h>

#include <optional>
#include <tuple>

// Reductions, scans and sorts. With no `dim`, a reduction covers every axis.
namespace frit {

/// Integers and bools are summed as i64, unless `dtype` is given.
Tensor sum(const Tensor& input, const Dims& dim = {}, bool keepdim = false,
           std::optional<DType> dtype = {});
Tensor prod(const Tensor& input, const Dims& dim = {}, bool keepdim = false,
            std::optional<DType> dtype = {});
Tensor mean(const Tensor& input, const Dims& dim = {}, bool keepdim = false,
            std::optional<DType> dtype = {});

// In these NaN wins, a tie goes to the first, and an empty axis is an error.
Tensor amax(const Tensor& input, const Dims& dim = {}, bool keepdim = false);
Tensor amin(const Tensor& input, const Dims& dim = {}, bool keepdim = false);
Tensor max(const Tensor& input);
Tensor min(const Tensor& input);
/// The values and their indices.
std::tuple<Tensor, Tensor> max(const Tensor& input, const Dim& dim, bool keepdim = false);
std::tuple<Tensor, Tensor> min(const Tensor& input, const Dim& dim, bool keepdim = false);
/// With no `dim`, the index counts elements in row-major order.
Tensor argmax(const Tensor& input, const std::optional<Dim>& dim = {}, bool keepdim = false);
Tensor argmin(const Tensor& input, const std::optional<Dim>& dim = {}, bool keepdim = false);

Tensor any(const Tensor& input, const Dims& dim = {}, bool keepdim = false);
Tensor all(const Tensor& input, const Dims& dim = {}, bool keepdim = false);

Tensor logsumexp(const Tensor& input, const Dims& dim = {}, bool keepdim = false);
/// The exclusive or of the elements' bits, once they are f64 or i64, as a u64. The only mode is 0.
Tensor hash_tensor(const Tensor& input, const Dims& dim = {}, bool keepdim = false,
                   std::int64_t mode = 0);

Tensor cumsum(const Tensor& input, const Dim& dim, std::optional<DType> dtype = {});
Tensor cumprod(const Tensor& input, const Dim& dim, std::optional<DType> dtype = {});

/// The sum of squared deviations over their number less `correction`.
Tensor var(const Tensor& input, const Dims& dim = {}, double correction = 1, bool keepdim = false);
Tensor std(const Tensor& input, const Dims& dim = {}, double correction = 1, bool keepdim = false);
std::tuple<Tensor, Tensor> var_mean(const Tensor& input, const Dims& dim = {},
                                    double correction = 1, bool keepdim = false);

/// As torch.linalg.vector_norm: `ord` may be 0, negative or infinite.
Tensor vector_norm(const Tensor& input, double ord = 2, const Dims& dim = {}, bool keepdim = false,
                   std::optional<DType> dtype = {});

// These give values and their indices. NaN is the greatest value, the two zeros are equal, and
// ties keep their order.
std::tuple<Tensor, Tensor> sort(const Tensor& input, const Dim& dim = -1, bool descending = false);
/// The indices of `sort`.
Tensor argsort(const Tensor& input, const Dim& dim = -1, bool descending = false);
/// The first `k` of `sort`, which descends if `largest`.
std::tuple<Tensor, Tensor> topk(const Tensor& input, const Size& k, const Dim& dim = -1,
                                bool largest = true);

// The extreme so far. NaN wins, and a tie goes to the latest.
std::tuple<Tensor, Tensor> cummax(const Tensor& input, const Dim& dim);
std::tuple<Tensor, Tensor> cummin(const Tensor& input, const Dim& dim);

// These choose one element of each sorted row, and the forms with a `dim` also give its index. An
// empty axis is an error.

/// Of two middle elements, it is the lower. The median of a row that has a NaN is NaN.
Tensor median(const Tensor& input);
std::tuple<Tensor, Tensor> median(const Tensor& input, const Dim& dim, bool keepdim = false);
/// The median of the elements that are not NaN.
Tensor nanmedian(const Tensor& input);
std::tuple<Tensor, Tensor> nanmedian(const Tensor& input, const Dim& dim, bool keepdim = false);
/// The least of the values that occur most often.
std::tuple<Tensor, Tensor> mode(const Tensor& input, const Dim& dim = -1, bool keepdim = false);
/// With `k` = 1, it is the least element.
std::tuple<Tensor, Tensor> kthvalue(const Tensor& input, const Size& k, const Dim& dim = -1,
                                    bool keepdim = false);

}  // namespace frit
