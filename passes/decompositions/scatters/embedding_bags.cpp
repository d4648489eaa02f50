// Ops that look up rows and combine each run of them, which is called a bag.

#include "ir/ops/indexing/embedding_bags.h"
#include "passes/decompositions/indexing.h"
#include "passes/decompositions/reductions.h"
#include "passes/decompositions/scatters/segments.h"
#include "passes/decompositions/table.h"

namespace frit::passes {
namespace {

using ir::Axes;
using ir::BagMode;
using ir::Reduction;
using ir::SymInt;
using MaybeValue = std::optional<Value>;

Value first_rows(const Value& x, const SymInt& count) {
  return call("slice", x, 0, std::nullopt, count);
}

Value column(const Value& x) {
  return call("unsqueeze", x, 1);
}

/// How the indices are divided into bags. Those that are padding belong to none.
class Bags {
 public:
  /// The last bag ends with the indices, unless there is an offset for its end.
  Bags(const Value& indices, const Value& offsets, const SymInt& count, const SymInt& padding_idx)
      : size_(indices.size(0)),
        offsets_(
            first_rows(call("cat", std::vector{cast(offsets, DType::i64),
                                               offsets.builder().full({1}, size_, DType::i64)}),
                       count + 1)) {
    require_offsets("embedding_bag", offsets_, size_);
    if (!ir::guard_less(padding_idx, 0)) {
      is_member_ = indices != padding_idx;
    }
  }

  /// The bag of each index. For an index in none, that is the number of bags.
  [[nodiscard]] Value numbers() const {
    const Value found = segment_numbers(offsets_, size_);
    return is_member_ ? where(*is_member_, found, offsets_.size(0) - 1) : found;
  }

  [[nodiscard]] Value sizes() const {
    return is_member_
               ? emit(prim::SegmentReduce{cast(*is_member_, DType::i64), offsets_, Reduction::sum})
               : segment_lengths(offsets_);
  }

  /// Takes a row for each index, and gives one for each bag.
  [[nodiscard]] Value combine(Value rows, Reduction reduction) const {
    if (is_member_) {
      rows = where(column(*is_member_), rows, identity_of(reduction, rows.dtype(), rows.builder()));
    }
    return emit(prim::SegmentReduce{rows, offsets_, reduction});
  }

  /// Takes a row for each bag, and gives one for each index.
  [[nodiscard]] Value spread(const Value& rows) const {
    return call("index_select", call("pad", rows, Axes{0, 0, 0, 1}), 0, numbers());
  }

 private:
  SymInt size_;
  Value offsets_;
  MaybeValue is_member_;
};

/// For each bag and column, the first index whose row holds the maximum, or 0 for an empty bag.
Value winners(const Bags& bags, const Value& indices, const Value& rows, const Value& maxima) {
  const SymInt& none = rows.size(0);
  const Value wins = (rows == bags.spread(maxima)) | isnan(rows);
  const Value places = where(wins, column(rows.builder().iota(none)), none);
  const Value padded = call("pad", cast(indices, DType::i64), Axes{0, 1});
  return call("index", padded, std::vector{minimum(bags.combine(places, Reduction::min), none)});
}

std::vector<Value> with_statistics(const Context& context, const Value& weight,
                                   const Value& indices, const Value& offsets,
                                   bool /*scale_grad_by_freq*/, std::int64_t mode, bool /*sparse*/,
                                   const MaybeValue& factors, bool /*include_last_offset*/,
                                   const SymInt& padding_idx) {
  call("require", first_rows(offsets, 1) == 0, "embedding_bag: the first offset must be 0");
  const Bags bags(indices, offsets, context.result().sizes[0], padding_idx);
  Value rows = call("embedding", indices, weight);
  rows = factors ? rows * column(*factors) : rows;
  const Value sizes = bags.sizes();
  if (BagMode(mode) == BagMode::max) {
    const Value maxima = bags.combine(rows, Reduction::max);
    return {where(column(sizes) > 0, maxima, 0), bags.numbers(), sizes,
            winners(bags, indices, rows, maxima)};
  }
  const Value totals = bags.combine(rows, Reduction::sum);
  const bool is_mean = BagMode(mode) == BagMode::mean;
  return {is_mean ? totals / column(maximum(1, sizes)) : totals, bags.numbers(), sizes, sizes};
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
