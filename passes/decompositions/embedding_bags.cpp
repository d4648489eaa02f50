// Ops that look up rows and combine each run of them, which is called a bag.

#include "passes/decompositions/embedding_bags.h"

#include "ir/ops/embedding_bags.h"
#include "passes/decompositions/indexing.h"
#include "passes/decompositions/reductions.h"

namespace frit::passes {
namespace {

using ir::Axes;
using ir::BagMode;
using ir::SymInt;
using MaybeValue = std::optional<Value>;

Value first_rows(const Value& x, const SymInt& count) {
  return call("slice", x, 0, std::nullopt, count);
}

Value column(const Value& x) {
  return call("unsqueeze", x, 1);
}

/// The bag of each index. A spare bag, after the others, takes those that are padding or in no bag.
class Bags {
 public:
  Bags(const Value& indices, const Value& offsets, const SymInt& count, const SymInt& padding_idx)
      : count_(count), numbers_(ends_passed(call("slice", offsets, 0, 1), indices.size(0))) {
    if (!ir::guard_less(padding_idx, 0)) {
      numbers_ = where(indices == padding_idx, count, numbers_);
    }
  }

  [[nodiscard]] const Value& numbers() const { return numbers_; }
  [[nodiscard]] Value sizes() const { return combine(call("ones_like", numbers_), "sum"); }

  /// Takes a term for each index, and gives one for each bag.
  [[nodiscard]] Value combine(const Value& terms, std::string_view how) const {
    ir::Shape sizes = terms.sizes();
    sizes[0] = count_ + 1;
    const Value zeros = terms.builder().full(sizes, 0, terms.dtype());
    return first_rows(how == "sum" ? call("index_add", zeros, 0, numbers_, terms)
                                   : call("index_reduce", zeros, 0, numbers_, terms, how, false),
                      count_);
  }

  /// Takes a row for each bag, and gives one for each index.
  [[nodiscard]] Value spread(const Value& rows) const {
    return call("index_select", call("pad", rows, Axes{0, 0, 0, 1}), 0, numbers_);
  }

 private:
  /// For each of `length` places, how many bags have ended by then.
  static Value ends_passed(const Value& ends, const SymInt& length) {
    const Value zeros = ends.builder().full({length + 1}, 0, DType::i64);
    const Value ones = ends.builder().full(ends.sizes(), 1, DType::i64);
    return first_rows(call("cumsum", call("index_add", zeros, 0, ends, ones), 0), length);
  }

  SymInt count_;
  Value numbers_;
};

/// For each bag and column, the first index whose row holds the maximum.
Value winners(const Bags& bags, const Value& indices, const Value& rows, const Value& maxima) {
  const Value wins = (rows == bags.spread(maxima)) | isnan(rows);
  const Value places = where(wins, column(rows.builder().iota(rows.size(0))), rows.size(0));
  const Value padded = call("pad", cast(indices, DType::i64), Axes{0, 1});
  return call("index", padded, std::vector{bags.combine(places, "amin")});
}

std::vector<Value> with_statistics(const Context& context, const Value& weight,
                                   const Value& indices, const Value& offsets,
                                   bool /*scale_grad_by_freq*/, std::int64_t mode, bool /*sparse*/,
                                   const MaybeValue& factors, bool /*include_last_offset*/,
                                   const SymInt& padding_idx) {
  call("require", first_rows(offsets, 1) == 0, "embedding_bag: the first offset must be 0");
  call("require", call("slice", offsets, 0, 1) >= first_rows(offsets, -1),
       "embedding_bag: the offsets must not decrease");
  const Bags bags(indices, offsets, context.result().sizes[0], padding_idx);
  Value rows = call("embedding", indices, weight);
  rows = factors ? rows * column(*factors) : rows;
  const Value pooled = bags.combine(rows, BagMode(mode) == BagMode::max ? "amax" : "sum");
  const Value sizes = bags.sizes();
  if (BagMode(mode) == BagMode::max) {
    const Value first = winners(bags, indices, rows, pooled);
    return {pooled, bags.numbers(), sizes, where(column(sizes) > 0, first, 0)};
  }
  const bool is_mean = BagMode(mode) == BagMode::mean;
  return {is_mean ? pooled / column(maximum(1, sizes)) : pooled, bags.numbers(), sizes, sizes};
}

Value embedding_bag(const Value& x, const Value& weight, const MaybeValue& offsets,
                    const std::string& mode, const MaybeValue& factors, bool include_last_offset,
                    const std::optional<SymInt>& padding_idx) {
  SymInt skipped = padding_idx.value_or(-1);
  if (padding_idx && ir::guard_less(skipped, 0)) {
    skipped = skipped + weight.size(0);
  }
  const Value starts = offsets ? *offsets : x.builder().iota(x.size(0)) * x.size(1);
  return call_many("_embedding_bag", weight, flattened(x), starts, false,
                   static_cast<int>(ir::parse_bag_mode(mode)), false,
                   factors ? MaybeValue(flattened(*factors)) : std::nullopt,
                   offsets && include_last_offset, skipped)
      .front();
}

// The gradients find the bags again, because PyTorch leaves them out of some of its results.

Value backward(const Context& context, const Value& grad, const Value& indices,
               const Value& offsets, const Value& /*offset2bag*/, const Value& /*bag_size*/,
               const Value& maximum_indices, const SymInt& num_weights, bool /*scale_grad_by_freq*/,
               std::int64_t mode, bool /*sparse*/, const MaybeValue& factors,
               const SymInt& padding_idx) {
  const Bags bags(indices, offsets, grad.size(0), padding_idx);
  const Value sizes = column(bags.sizes());
  if (BagMode(mode) == BagMode::max) {
    const Value zeros = context.builder.full(context.result().sizes, 0, grad.dtype());
    return call("scatter_add", zeros, 0, maximum_indices, where(sizes > 0, grad, 0));
  }
  Value terms = bags.spread(BagMode(mode) == BagMode::mean ? grad / maximum(1, sizes) : grad);
  terms = factors ? terms * column(*factors) : terms;
  return call("embedding_dense_backward", terms, indices, num_weights, padding_idx);
}

Value factors_backward(const Value& grad, const Value& weight, const Value& indices,
                       const Value& offsets, const Value& /*offset2bag*/, std::int64_t /*mode*/,
                       const SymInt& padding_idx) {
  const Value rows = Bags(indices, offsets, grad.size(0), padding_idx).spread(grad);
  return sum(rows * call("embedding", indices, weight), {1});
}

Value embedding_renorm(const Value& table, const Value& indices, double max_norm, double order) {
  const std::vector checked{
      checked_indices("embedding_renorm", indices, table.size(0), ir::Negatives::wrapped)};
  const Value rows = call("index", table, checked);
  const Value norms = call("vector_norm", rows, order, -1, keep_dims);
  const Value shrunk = where(norms > max_norm, rows * (max_norm / (norms + 1e-7)), rows);
  return call("index_put", table, checked, shrunk);
}

}  // namespace

std::vector<Decomposition> embedding_bag_decompositions() {
  return {
      {"embedding_bag", decomposition<embedding_bag>},
      {"_embedding_bag", decomposition<with_statistics>},
      {"_embedding_bag_backward", decomposition<backward>},
      {"_embedding_bag_per_sample_weights_backward", decomposition<factors_backward>},
      {"embedding_renorm", decomposition<embedding_renorm>},
  };
}

}  // namespace frit::passes
