#pragma once

#include <vector>

#include "passes/decompositions/value.h"

// Each library primitive in terms of simpler ones, for the calls that a backend's library does not
// serve. Those of attention and convolution emit matmuls.
namespace frit::passes {

/// Whether the call is of one of the primitives below.
bool has_fallback(const ir::Call<ir::ValueId>& call);

/// Emits the fallback of any of the primitives below.
std::vector<Value> emit_fallback(const ir::Call<Value>& call);

Value matmul_fallback(const prim::Matmul<Value>& matmul);
Value grouped_matmul_fallback(const prim::GroupedMatmul<Value>& grouped);
Value convolution_fallback(const prim::Convolution<Value>& convolution);
Value filter_gradient_fallback(const prim::FilterGradient<Value>& gradient);
std::vector<Value> attention_fallback(prim::Attention<Value> attention);
std::vector<Value> attention_backward_fallback(const prim::AttentionBackward<Value>& backward);
Value segment_reduce_fallback(const prim::SegmentReduce<Value>& reduce);
Value sort_fallback(const prim::Sort<Value>& sort);

/// The fallback of prim.linalg, prim.solve and prim.fft. Small matrices are unrolled, and a general
/// system becomes an LU factorisation and two triangular solves. Any other call raises.
std::vector<Value> linalg_fallback(const ir::Call<Value>& call);

}  // namespace frit::passes
