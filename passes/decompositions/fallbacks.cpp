#include "passes/decompositions/fallbacks.h"

#include "ir/ops/axes.h"

namespace frit::passes {

bool has_fallback(const ir::Call<ir::ValueId>& call) {
  return ir::role_of(call) == prim::Role::library_call ||
         ir::kind_of(call) == prim::Kind::segment_reduce;
}

std::vector<Value> emit_fallback(const ir::Call<Value>& call) {
  switch (ir::kind_of(call)) {
    case prim::Kind::matmul:
      return {matmul_fallback(ir::as<prim::Matmul>(call))};
    case prim::Kind::grouped_matmul:
      return {grouped_matmul_fallback(ir::as<prim::GroupedMatmul>(call))};
    case prim::Kind::convolution:
      return {convolution_fallback(ir::as<prim::Convolution>(call))};
    case prim::Kind::filter_gradient:
      return {filter_gradient_fallback(ir::as<prim::FilterGradient>(call))};
    case prim::Kind::attention:
      return attention_fallback(ir::as<prim::Attention>(call));
    case prim::Kind::attention_backward:
      return attention_backward_fallback(ir::as<prim::AttentionBackward>(call));
    case prim::Kind::segment_reduce:
      return {segment_reduce_fallback(ir::as<prim::SegmentReduce>(call))};
    case prim::Kind::sort:
      return {sort_fallback(ir::as<prim::Sort>(call))};
    case prim::Kind::linalg:
    case prim::Kind::solve:
    case prim::Kind::fft:
      return linalg_fallback(call);
    default:
      fail(Error::Kind::internal, "internal error: {} has no fallback", call.op->name);
  }
}

// A key's place is the number of keys that go before it. This takes quadratic time.
Value sort_fallback(const prim::Sort<Value>& sort) {
  const Value& keys = sort.keys;
  Builder& builder = keys.builder();
  const std::int64_t last = keys.rank() - 1;
  ir::Shape pairs = keys.sizes();
  pairs.push_back(keys.size(last));
  const Value own = emit(prim::Broadcast{keys, pairs, ir::axis_range(0, last + 1)});
  const Value other = emit(prim::Broadcast{keys, pairs, ir::other_axes({last}, last + 2)});
  const Value is_earlier = builder.iota(pairs, last + 1) < builder.iota(pairs, last);
  const Value goes_before = (other < own) | ((other == own) & is_earlier);

  std::vector<Value> places;
  places.reserve(keys.rank());
  for (std::int64_t axis = 0; axis < last; ++axis) {
    places.push_back(builder.iota(keys.sizes(), axis));
  }
  places.push_back(
      emit(prim::Reduce{cast(goes_before, DType::i64), ir::Reduction::sum, {last + 1}}));
  const Value positions = builder.iota(keys.sizes(), last);
  return emit(prim::Slice{emit(prim::Scatter{positions, positions, places}), last, 0, sort.count});
}

}  // namespace frit::passes
