#include "runtime/cpu/fft/lane_rows.h"

#include "runtime/core/batches.h"
#include "runtime/core/lanes.h"

namespace frit::runtime::fft {

template <class Real>
LaneRows<Real>::LaneRows(const Array& array, int64_t first, int64_t count)
    : step_(array.strides.back() * int64_t{sizeof(Real)}) {
  const int lanes = widest_lane_count<Real>();
  const int64_t batch_rank = array.rank() - 1;
  const int64_t run = batch_rank > 0 ? array.sizes[batch_rank - 1] : 1;
  const int64_t stride = batch_rank > 0 ? array.strides[batch_rank - 1] * int64_t{sizeof(Real)} : 0;
  rows_ = static_cast<int>(std::min<int64_t>(lanes, count - first));
  for (int lane = 0; lane < rows_;) {
    std::byte* const start = start_of_item(array, batch_rank, first + lane);
    const int64_t length = std::min<int64_t>(run - ((first + lane) % run), rows_ - lane);
    for (int64_t row = 0; row < length; ++row) {
      starts_[lane++] = start + (row * stride);
    }
    lane_step_ = length == lanes ? stride : 0;
  }
  std::fill(starts_.begin() + rows_, starts_.begin() + lanes, starts_[rows_ - 1]);
}

template <class Real>
template <class Vector>
void LaneRows<Real>::read_as(int64_t length, Real* vectors, Slots slots) const {
  constexpr int lanes = Vector::count;
  constexpr int64_t size = sizeof(Real);
  const int64_t step = step_;
  const std::byte* const start = starts_[0];
  const auto slot = [&](int64_t element) { return vectors + (slots.of(element) * lanes); };
  if (lane_step_ == size) {
    for (int64_t element = 0; element < length; ++element) {
      Vector::load(start + (element * step)).store(slot(element));
    }
  } else if (lane_step_ == 2 * size) {
    // The second load starts one element early, so that it ends with the last row's.
    constexpr auto even = [](int lane) { return (2 * lane) + (2 * lane >= lanes ? 1 : 0); };
    for (int64_t element = 0; element < length; ++element) {
      const std::byte* const pairs = start + (element * step);
      const Vector second = Vector::load(pairs + ((lanes - 1) * size));
      Vector::template shuffled<even>(Vector::load(pairs), second).store(slot(element));
    }
  } else if (step == size && length >= lanes) {
    for (int64_t next = 0; next < length; next += lanes) {
      const int64_t first = std::min(next, length - lanes);
      std::array<Vector, lanes> square;
#pragma GCC unroll 16
      for (int lane = 0; lane < lanes; ++lane) {
        square[lane] = Vector::load(starts_[lane] + (first * size));
      }
      Vector::transpose(square);
#pragma GCC unroll 16
      for (int offset = 0; offset < lanes; ++offset) {
        square[offset].store(slot(first + offset));
      }
    }
  } else {
    for (int64_t element = 0; element < length; ++element) {
      Real* const own = slot(element);
      for (int lane = 0; lane < lanes; ++lane) {
        own[lane] = read_element<Real>(starts_[lane] + (element * step));
      }
    }
  }
}

template <class Real>
template <class Vector>
void LaneRows<Real>::write_as(int64_t length, const Real* vectors, Slots slots) const {
  constexpr int lanes = Vector::count;
  constexpr int64_t size = sizeof(Real);
  const int64_t step = step_;
  const int rows = rows_;
  std::byte* const start = starts_[0];
  const auto slot = [&](int64_t element) { return vectors + (slots.of(element) * lanes); };
  if (lane_step_ == size) {
    for (int64_t element = 0; element < length; ++element) {
      Vector::load(slot(element)).store(start + (element * step));
    }
  } else if (step == size && length >= lanes) {
    for (int64_t next = 0; next < length; next += lanes) {
      const int64_t first = std::min(next, length - lanes);
      std::array<Vector, lanes> square;
#pragma GCC unroll 16
      for (int offset = 0; offset < lanes; ++offset) {
        square[offset] = Vector::load(slot(first + offset));
      }
      Vector::transpose(square);
#pragma GCC unroll 16
      for (int lane = 0; lane < lanes; ++lane) {
        square[lane].store(starts_[lane] + (first * size));
      }
    }
  } else {
    for (int64_t element = 0; element < length; ++element) {
      const Real* const own = slot(element);
      for (int lane = 0; lane < rows; ++lane) {
        write_element(starts_[lane] + (element * step), own[lane]);
      }
    }
  }
}

template <class Real>
void LaneRows<Real>::read(int64_t length, Real* vectors, Slots slots) const {
  on_widest_lanes<Real>([&]<class Vector>() { read_as<Vector>(length, vectors, slots); });
}

template <class Real>
void LaneRows<Real>::write(int64_t length, const Real* vectors, Slots slots) const {
  on_widest_lanes<Real>([&]<class Vector>() { write_as<Vector>(length, vectors, slots); });
}

template class LaneRows<float>;
template class LaneRows<double>;

}  // namespace frit::runtime::fft
