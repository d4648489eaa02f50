#include "runtime/core/splitmix.h"

#include <random>

namespace frit::runtime::splitmix {

std::uint64_t entropy() {
  std::random_device device;
  return std::uint64_t{device()} << 32 | device();
}

}  // namespace frit::runtime::splitmix
