#pragma once

#include <frit/detail/leaves.h>

#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "frontend/trace/trace.h"
#include "runtime/core/array.h"

namespace frit::frontend {

/// The arrays of rank 0 in which a call passes its float arguments and random keys.
using NumberArrays = std::vector<runtime::Array>;

/// Keeps the `NumberArrays` of a variant's last call for the next one to reuse, because allocating
/// hundreds of them would be slow.
class SpareNumbers {
 public:
  SpareNumbers() = default;
  SpareNumbers(const SpareNumbers&) = delete;
  SpareNumbers& operator=(const SpareNumbers&) = delete;
  ~SpareNumbers() { exchange(nullptr); }

  std::unique_ptr<NumberArrays> exchange(std::unique_ptr<NumberArrays> arrays) {
    return std::unique_ptr<NumberArrays>(arrays_.exchange(arrays.release()));
  }

 private:
  std::atomic<NumberArrays*> arrays_ = nullptr;
};

/// The arrays for a variant's placeholders in one call.
class Inputs {
 public:
  Inputs(std::span<const InputSource> sources, const detail::Leaves& arguments,
         SpareNumbers& spare);
  ~Inputs();
  Inputs(const Inputs&) = delete;
  Inputs& operator=(const Inputs&) = delete;

  detail::SmallVector<const runtime::Array*, 16> arrays;

 private:
  SpareNumbers& spare_;
  std::unique_ptr<NumberArrays> numbers_;
};

}  // namespace frit::frontend
