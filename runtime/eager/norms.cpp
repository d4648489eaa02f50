// Softmax, the normalisation layers, and the losses over classes.

#include <algorithm>
#include <functional>

#include "ir/ops/axes.h"
#include "runtime/eager/rows.h"
#include "runtime/eager/table.h"

namespace frit::runtime::eager {
namespace {

using ir::Axes;
using Optional = std::optional<Array>;
using Row = std::span<double>;

void log_softmax_in_place(Row row) {
  const double peak = peak_of(row);
  const double total = sum_of(row, [&](double element) { return std::exp(element - peak); });
  for (double& element : row) {
    element = (element - peak) - std::log(total);
  }
}

template <void (*transform)(Row)>
void along_axis(const Array& out, const Array& input, std::int64_t dim) {
  Rows<double> rows(converted(input, out.dtype), ir::reduced_axes(dim, input.rank()));
  for (const Row row : rows) {
    transform(row);
  }
  rows.write(out);
}

/// Subtracts `centre`, and scales to a mean square of 1.
void standardize(Row row, double centre, double eps, DType dtype) {
  const double squares = sum_of(row, [&](double element) { return std::norm(element - centre); });
  const double mean_square = within_range_of(dtype, squares) / static_cast<double>(row.size());
  const double root = std::sqrt(mean_square + eps);
  for (double& element : row) {
    element = (element - centre) / root;
  }
}

/// Parameters that each apply to `repeats` elements in a row, and then start over.
class Affine {
 public:
  Affine(const Optional& weight, const Optional& bias, std::int64_t repeats)
      : weights_(weight ? read_elements<double>(*weight) : std::vector{1.0}),
        biases_(bias ? read_elements<double>(*bias) : std::vector{-0.0}),
        repeats_(repeats) {}

  /// Takes the rows of a tensor in order.
  void apply_to_next(Row row) {
    for (double& element : row) {
      const std::size_t index = position_++ / repeats_;
      element = element * weights_[index % weights_.size()] + biases_[index % biases_.size()];
    }
  }

 private:
  std::vector<double> weights_;
  std::vector<double> biases_;
  std::int64_t repeats_;
  std::int64_t position_ = 0;
};

Axes trailing_axes(const Array& input, const ir::Shape& sizes) {
  return ir::axis_range(input.rank() - std::ssize(sizes), input.rank());
}

void layer_norm(const Array& out, const Array& input, const ir::Shape& normalized_shape,
                const Optional& weight, const Optional& bias, double eps) {
  Rows<double> rows(input, trailing_axes(input, normalized_shape));
  Affine affine(weight, bias, 1);
  for (const Row row : rows) {
    standardize(row, mean_of(row), eps, input.dtype);
    affine.apply_to_next(row);
  }
  rows.write(out);
}

void rms_norm(const Array& out, const Array& input, const ir::Shape& normalized_shape,
              const Optional& weight, std::optional<double> eps) {
  const double epsilon = input.dtype == DType::f64 ? std::numeric_limits<double>::epsilon()
                                                   : std::numeric_limits<float>::epsilon();
  Rows<double> rows(input, trailing_axes(input, normalized_shape));
  Affine affine(weight, std::nullopt, 1);
  for (const Row row : rows) {
    standardize(row, 0, eps.value_or(epsilon), input.dtype);
    affine.apply_to_next(row);
  }
  rows.write(out);
}

void group_norm(const Array& out, const Array& input, std::int64_t groups, const Optional& weight,
                const Optional& bias, double eps) {
  if (input.numel() == 0) {
    return;
  }
  Rows<double> samples(input, ir::axis_range(1, input.rank()));
  Affine affine(weight, bias, length_along(input, ir::axis_range(2, input.rank())));
  for (const Row sample : samples) {
    const std::size_t length = sample.size() / groups;
    for (std::int64_t group = 0; group < groups; ++group) {
      const Row members = sample.subspan(group * length, length);
      standardize(members, mean_of(members), eps, input.dtype);
    }
    affine.apply_to_next(sample);
  }
  samples.write(out);
}

void normalize(const Array& out, const Array& input, double p, const Axes& dim, double eps) {
  with_inexact_type(input.dtype, [&]<class Wide>(Wide) {
    Rows<Wide> rows(input, ir::reduced_axes(dim, input.rank()));
    for (const std::span<Wide> row : rows) {
      const double norm = std::max(norm_of(row, p, input.dtype), eps);
      for (Wide& element : row) {
        element /= norm;
      }
    }
    rows.write(out);
  });
}

Axes class_axis(const Array& input) {
  return {input.rank() == 1 ? 0 : 1};
}

/// The loss of each sample, and what their mean divides by.
struct Losses {
  std::vector<double> each;
  double total_weight = 0;

  void write(const Array& out, const std::string& reduction) {
    if (reduction == "none") {
      write_elements(out, each);
      return;
    }
    const double total = sum_of(Row(each), std::identity());
    write_elements(out, std::vector{reduction == "sum" ? total : total / total_weight});
  }
};

std::vector<double> class_weights(const Array& input, const Optional& weight) {
  return weight ? read_elements<double>(*weight)
                : std::vector(length_along(input, class_axis(input)), 1.0);
}

Losses losses_of_classes(std::string_view op, Rows<double>& log_probabilities, const Array& target,
                         const std::vector<double>& weights, std::int64_t ignore_index,
                         double smoothing) {
  Losses losses;
  auto sample = log_probabilities.begin();
  for (const std::int64_t given : read_elements<std::int64_t>(target)) {
    const Row row = *sample++;
    double& loss = losses.each.emplace_back(0);
    if (given == ignore_index) {
      continue;
    }
    const std::int64_t label = checked_index(op, given, std::ssize(row), ir::Negatives::rejected);
    losses.total_weight += weights[label];
    loss = -row[label] * weights[label] * (1 - smoothing);
    for (std::size_t other = 0; smoothing > 0 && other < row.size(); ++other) {
      loss -= row[other] * weights[other] * smoothing / static_cast<double>(row.size());
    }
  }
  return losses;
}

Losses losses_of_probabilities(Rows<double>& log_probabilities, const Array& target,
                               const std::vector<double>& weights, double smoothing) {
  Losses losses;
  auto sample = log_probabilities.begin();
  for (const Row given : Rows<double>(target, class_axis(target))) {
    const Row row = *sample++;
    double& loss = losses.each.emplace_back(0);
    const double uniform_share = smoothing / static_cast<double>(row.size());
    for (std::size_t label = 0; label < row.size(); ++label) {
      loss -= row[label] * weights[label] * (given[label] * (1 - smoothing) + uniform_share);
    }
    losses.total_weight += row.empty() ? 0 : 1;
  }
  return losses;
}

void nll_loss(const Array& out, const Array& input, const Array& target, const Optional& weight,
              std::int64_t ignore_index, const std::string& reduction) {
  Rows<double> rows(input, class_axis(input));
  losses_of_classes("nll_loss", rows, target, class_weights(input, weight), ignore_index, 0)
      .write(out, reduction);
}

void cross_entropy(const Array& out, const Array& input, const Array& target,
                   const Optional& weight, std::int64_t ignore_index, const std::string& reduction,
                   double smoothing) {
  Rows<double> rows(input, class_axis(input));
  std::ranges::for_each(rows, log_softmax_in_place);
  const std::vector<double> weights = class_weights(input, weight);
  Losses losses =
      ir::is_floating(target.dtype)
          ? losses_of_probabilities(rows, target, weights, smoothing)
          : losses_of_classes("cross_entropy", rows, target, weights, ignore_index, smoothing);
  losses.write(out, reduction);
}

void embedding_renorm(const Array& out, const Array& table, const Array& indices, double max_norm,
                      double order) {
  std::vector<double> given = read_elements<double>(table);
  std::vector<double> values = given;
  const std::int64_t width = table.sizes[1];
  for (const std::int64_t index : read_elements<std::int64_t>(indices)) {
    const std::int64_t first =
        width * checked_index("embedding_renorm", index, table.sizes[0], ir::Negatives::wrapped);
    const double norm = norm_of(std::span(given).subspan(first, width), order, table.dtype);
    for (std::int64_t at = first; at < first + width && norm > max_norm; ++at) {
      values[at] = given[at] * (max_norm / (norm + 1e-7));
    }
  }
  write_elements(out, values);
}

}  // namespace

std::vector<Kernel> norm_kernels() {
  return {
      {"softmax", kernel<along_axis<softmax_in_place>>},
      {"log_softmax", kernel<along_axis<log_softmax_in_place>>},
      {"layer_norm", kernel<layer_norm>},
      {"rms_norm", kernel<rms_norm>},
      {"group_norm", kernel<group_norm>},
      {"normalize", kernel<normalize>},
      {"nll_loss", kernel<nll_loss>},
      {"cross_entropy", kernel<cross_entropy>},
      {"embedding_renorm", kernel<embedding_renorm>},
  };
}

}  // namespace frit::runtime::eager
