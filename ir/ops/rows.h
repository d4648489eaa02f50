#pragma once

#include <vector>

#include "ir/ops/op.h"

// The op table, one family a file.
namespace frit::ir {

std::vector<OpRow> primitive_rows();
std::vector<OpRow> control_flow_rows();
std::vector<OpRow> linalg_primitive_rows();
std::vector<OpRow> vendor_primitive_rows();
std::vector<OpRow> transform_rows();
std::vector<OpRow> view_rows();
std::vector<OpRow> split_rows();
std::vector<OpRow> copy_rows();
std::vector<OpRow> pointwise_rows();
std::vector<OpRow> complex_rows();
std::vector<OpRow> factory_rows();
std::vector<OpRow> random_rows();
std::vector<OpRow> reduction_rows();
std::vector<OpRow> norm_rows();
std::vector<OpRow> window_rows();
std::vector<OpRow> resampling_rows();
std::vector<OpRow> indexing_rows();
std::vector<OpRow> scatter_rows();
std::vector<OpRow> matmul_rows();
std::vector<OpRow> counting_rows();
std::vector<OpRow> distribution_rows();
std::vector<OpRow> quantization_rows();
std::vector<OpRow> sequence_rows();
std::vector<OpRow> histogram_rows();
std::vector<OpRow> uneven_window_rows();
std::vector<OpRow> contraction_rows();
std::vector<OpRow> embedding_bag_rows();
std::vector<OpRow> fourier_rows();
std::vector<OpRow> linalg_rows();

}  // namespace frit::ir
