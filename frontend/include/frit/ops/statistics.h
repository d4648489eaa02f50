#pragma once

#include <frit/tensor.h>

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

// Histograms, and sums of probabilities along sequences.
namespace frit {

struct HistogramOptions {
  /// Give both ends or neither. By default, the bins span the input.
  std::optional<double> min = {};
  std::optional<double> max = {};
  std::optional<Tensor> weight = {};
  /// Scales the counts so that their integral is 1.
  bool density = false;
};

/// The counts and the edges of equal bins. A bin holds its left edge, and the last holds both.
std::tuple<Tensor, Tensor> histogram(const Tensor& input, const Size& bins = 100,
                                     const HistogramOptions& options = {});
/// Counts points [..., axes] between the rising edges that `bins` gives for each axis.
Tensor histogramdd(const Tensor& input, const std::vector<Tensor>& bins,
                   const std::optional<Tensor>& weight = {}, bool density = false);

/// log(cumsum(exp(input))), without overflow.
Tensor logcumsumexp(const Tensor& input, const Dim& dim);

struct CtcOptions {
  std::int64_t blank = 0;
  /// "none", "mean" or "sum". For the mean, each loss is first divided by its target's length.
  std::string reduction = "mean";
  /// Gives 0, rather than infinity, for a target that is too long for its input.
  bool zero_infinity = false;
};

/// Connectionist temporal classification. `log_probs` is [time, batch, classes]. The targets are
/// either padded, as [batch, length], or joined in one vector.
Tensor ctc_loss(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
                const Tensor& target_lengths, const CtcOptions& options = {});

}  // namespace frit
