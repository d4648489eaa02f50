#include <frit/ops/reductions.h>

#include "frontend/dispatch/dispatch.h"

namespace frit {

using frontend::dispatch;
using frontend::dispatch_many;

namespace {

std::tuple<Tensor, Tensor> as_tuple(const std::vector<Tensor>& results) {
  return {results.at(0), results.at(1)};
}

}  // namespace

Tensor sum(const Tensor& input, const Dims& dim, bool keepdim, std::optional<DType> dtype) {
  return dispatch("sum", input, dim, keepdim, dtype);
}

Tensor prod(const Tensor& input, const Dims& dim, bool keepdim, std::optional<DType> dtype) {
  return dispatch("prod", input, dim, keepdim, dtype);
}

Tensor mean(const Tensor& input, const Dims& dim, bool keepdim, std::optional<DType> dtype) {
  return dispatch("mean", input, dim, keepdim, dtype);
}

Tensor amax(const Tensor& input, const Dims& dim, bool keepdim) {
  return dispatch("amax", input, dim, keepdim);
}

Tensor amin(const Tensor& input, const Dims& dim, bool keepdim) {
  return dispatch("amin", input, dim, keepdim);
}

Tensor max(const Tensor& input) {
  return dispatch("max", input);
}

Tensor min(const Tensor& input) {
  return dispatch("min", input);
}

std::tuple<Tensor, Tensor> max(const Tensor& input, const Dim& dim, bool keepdim) {
  return as_tuple(dispatch_many("max.dim", input, dim, keepdim));
}

std::tuple<Tensor, Tensor> min(const Tensor& input, const Dim& dim, bool keepdim) {
  return as_tuple(dispatch_many("min.dim", input, dim, keepdim));
}

Tensor argmax(const Tensor& input, const std::optional<Dim>& dim, bool keepdim) {
  return dispatch("argmax", input, dim, keepdim);
}

Tensor argmin(const Tensor& input, const std::optional<Dim>& dim, bool keepdim) {
  return dispatch("argmin", input, dim, keepdim);
}

Tensor any(const Tensor& input, const Dims& dim, bool keepdim) {
  return dispatch("any", input, dim, keepdim);
}

Tensor all(const Tensor& input, const Dims& dim, bool keepdim) {
  return dispatch("all", input, dim, keepdim);
}

Tensor logsumexp(const Tensor& input, const Dims& dim, bool keepdim) {
  return dispatch("logsumexp", input, dim, keepdim);
}

Tensor cumsum(const Tensor& input, const Dim& dim, std::optional<DType> dtype) {
  return dispatch("cumsum", input, dim, dtype);
}

Tensor cumprod(const Tensor& input, const Dim& dim, std::optional<DType> dtype) {
  return dispatch("cumprod", input, dim, dtype);
}

Tensor var(const Tensor& input, const Dims& dim, double correction, bool keepdim) {
  return dispatch("var", input, dim, correction, keepdim);
}

Tensor std(const Tensor& input, const Dims& dim, double correction, bool keepdim) {
  return dispatch("std", input, dim, correction, keepdim);
}

std::tuple<Tensor, Tensor> var_mean(const Tensor& input, const Dims& dim, double correction,
                                    bool keepdim) {
  return as_tuple(dispatch_many("var_mean", input, dim, correction, keepdim));
}

Tensor vector_norm(const Tensor& input, double ord, const Dims& dim, bool keepdim,
                   std::optional<DType> dtype) {
  return dispatch("vector_norm", input, ord, dim, keepdim, dtype);
}

std::tuple<Tensor, Tensor> sort(const Tensor& input, const Dim& dim, bool descending) {
  return as_tuple(dispatch_many("sort", input, dim, descending));
}

Tensor argsort(const Tensor& input, const Dim& dim, bool descending) {
  return dispatch("argsort", input, dim, descending);
}

std::tuple<Tensor, Tensor> topk(const Tensor& input, const Size& k, const Dim& dim, bool largest) {
  return as_tuple(dispatch_many("topk", input, k, dim, largest));
}

std::tuple<Tensor, Tensor> cummax(const Tensor& input, const Dim& dim) {
  return as_tuple(dispatch_many("cummax", input, dim));
}

std::tuple<Tensor, Tensor> cummin(const Tensor& input, const Dim& dim) {
  return as_tuple(dispatch_many("cummin", input, dim));
}

Tensor median(const Tensor& input) {
  return dispatch("median", input);
}

std::tuple<Tensor, Tensor> median(const Tensor& input, const Dim& dim, bool keepdim) {
  return as_tuple(dispatch_many("median.dim", input, dim, keepdim));
}

Tensor nanmedian(const Tensor& input) {
  return dispatch("nanmedian", input);
}

std::tuple<Tensor, Tensor> nanmedian(const Tensor& input, const Dim& dim, bool keepdim) {
  return as_tuple(dispatch_many("nanmedian.dim", input, dim, keepdim));
}

std::tuple<Tensor, Tensor> mode(const Tensor& input, const Dim& dim, bool keepdim) {
  return as_tuple(dispatch_many("mode", input, dim, keepdim));
}

std::tuple<Tensor, Tensor> kthvalue(const Tensor& input, const Size& k, const Dim& dim,
                                    bool keepdim) {
  return as_tuple(dispatch_many("kthvalue", input, k, dim, keepdim));
}

}  // namespace frit
