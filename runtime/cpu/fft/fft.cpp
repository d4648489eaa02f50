#include "runtime/cpu/fft/fft.h"

#include "ir/ops/primitives/linalg.h"
#include "runtime/core/batches.h"
#include "runtime/core/lanes.h"
#include "runtime/cpu/fft/batch.h"
#include "runtime/cpu/fft/long_rows.h"

namespace frit::runtime {
namespace {

template <class Real>
void transform(const ir::prim::Fft<Array>& call, std::span<const Array> results, int threads) {
  // A shorter row costs less than dividing it would, even if the other lanes are idle.
  constexpr std::int64_t shortest_divided_row = 1024;
  // Longer ones would not stay in cache together.
  constexpr std::int64_t longest_batched_row = 1 << 14;
  const Array& signal = call.is_inverse ? results.front() : call.parts.front();
  const std::int64_t length = signal.sizes.back();
  const std::int64_t count = batch_size(signal, signal.rank() - 1);
  if (count == 0) {
    return;
  }
  // A batch does a real transform at half the length.
  const std::int64_t halving = call.is_real && length % 2 == 0 ? 2 : 1;
  const bool are_few = 2 * halving * count < widest_lane_count<Real>();
  if (length / halving > (are_few ? shortest_divided_row - 1 : longest_batched_row)) {
    fft::transform_long_rows<Real>(call.parts, results, call.is_inverse, threads);
  } else {
    fft::Batch<Real>(length, call.is_inverse, call.is_real).transform(call.parts, results, threads);
  }
}

}  // namespace

void run_fft(const ir::Call<Array>& call, std::span<const Array> results, int threads) {
  const auto given = ir::as<ir::prim::Fft>(call);
  given.parts.front().dtype == DType::f32 ? transform<float>(given, results, threads)
                                          : transform<double>(given, results, threads);
}

}  // namespace frit::runtime
