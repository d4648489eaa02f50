#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "ir/program/program.h"
#include "runtime/core/array.h"

namespace frit::runtime {

struct AttentionKernels;
class ScoreKernel;

/// The matrices of consecutive heads, at any alignment. Steps are in bytes, and of any sign.
struct Matrices {
  std::byte* data = nullptr;
  std::int64_t head_step = 0;
  std::int64_t row_step = 0;
  std::int64_t column_step = 0;
  DType dtype = DType::f32;

  [[nodiscard]] std::byte* row(std::int64_t number) const { return data + (number * row_step); }
  [[nodiscard]] bool has_contiguous_rows() const {
    return column_step == static_cast<std::int64_t>(size_of(dtype));
  }
};

/// An ir::Attention with its sizes and addresses known.
struct AttentionCall {
  /// [batch..., heads, rows, columns]. It has no steps if it is absent.
  struct Tensor {
    std::byte* data = nullptr;
    Extents steps;
    DType dtype = DType::f32;

    explicit operator bool() const { return !steps.empty(); }
  };

  ir::Attention::Rules rules;
  double scale = 1;
  /// Without the heads.
  Extents batch;
  std::int64_t key_heads = 0;
  /// The query heads that share a key head.
  std::int64_t group = 0;
  std::int64_t queries = 0;
  std::int64_t keys = 0;
  std::int64_t width = 0;
  std::int64_t value_width = 0;
  /// What each element of `blocks` covers.
  std::int64_t block_queries = 1;
  std::int64_t block_keys = 1;
  /// Null unless there is a score function. The group is then 1.
  ScoreKernel* score_kernel = nullptr;

  Tensor query;
  Tensor key;
  Tensor value;
  Tensor bias;
  /// A call has at most one of these two masks.
  Tensor allowed;
  Tensor blocks;
  /// Written by the forward pass and read by the backward one. The logs have one column.
  Tensor result;
  Tensor log_totals;
  /// The statistics, which have one column too.
  Tensor peaks;
  Tensor totals;
  Tensor gradient;
  Tensor query_gradient;
  Tensor key_gradient;
  Tensor value_gradient;

  /// A *problem* is one key head of one element of the batch.
  [[nodiscard]] std::int64_t problems() const;
  /// A problem's queries, of all the heads in its group.
  [[nodiscard]] std::int64_t rows() const { return queries * group; }
  /// A problem's part of a tensor with a head for each query head, or else for each key head.
  [[nodiscard]] Matrices of_queries(const Tensor& tensor, std::int64_t problem) const;
  [[nodiscard]] Matrices of_keys(const Tensor& tensor, std::int64_t problem) const;
};

/// Whether a forward pass has too few rows to fill a vector, and suits `attend_few_queries`.
bool has_few_queries(const AttentionKernels& kernels, const AttentionCall& call);

void attend_few_queries(const AttentionKernels& kernels, const AttentionCall& call, int threads);
void attend_forward(const AttentionKernels& kernels, const AttentionCall& call, int threads);
void attend_backward(const AttentionKernels& kernels, const AttentionCall& call, int threads);

}  // namespace frit::runtime
