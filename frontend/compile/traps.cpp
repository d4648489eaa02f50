#include "frontend/compile/traps.h"

#include <algorithm>
#include <cstring>

#include "frontend/dispatch/sandbox.h"

namespace frit::frontend {
namespace {

using runtime::Array;
using runtime::FloatState;

/// It looks at the gaps between the elements too, which at worst costs a needless eager run.
template <class Bits>
bool has_full_exponent(const Array& array, Bits exponent) {
  const runtime::ByteRange range = byte_range(array);
  bool found = false;
  for (std::int64_t offset = range.begin; offset < range.end; offset += sizeof(Bits)) {
    Bits bits = 0;
    std::memcpy(&bits, array.data + offset, sizeof bits);
    found |= (bits & exponent) == exponent;
  }
  return found;
}

bool may_hold_nan_or_infinity(const Array& array) {
  switch (array.dtype) {
    case DType::f16:
      return has_full_exponent<std::uint16_t>(array, 0x7c00);
    case DType::bf16:
      return has_full_exponent<std::uint16_t>(array, 0x7f80);
    case DType::f32:
    case DType::c64:
      return has_full_exponent<std::uint32_t>(array, 0x7f80'0000);
    case DType::f64:
    case DType::c128:
      return has_full_exponent<std::uint64_t>(array, 0x7ff0'0000'0000'0000);
    default:
      return false;
  }
}

}  // namespace

runtime::Results run_for_trapping_caller(const Variant& variant, const Inputs& inputs,
                                         std::span<const std::int64_t> symbols,
                                         const std::function<runtime::Results()>& run_kernels) {
  std::vector<Array> outputs;
  outputs.reserve(variant.written_inputs.size());
  for (const std::size_t input : variant.written_inputs) {
    outputs.push_back(*inputs.arrays[input]);
  }
  // A second run needs what the first one overwrites.
  Sandbox before(outputs, {}, PrivateGenerator());

  const FloatState callers = FloatState::current();
  runtime::Results results;
  int raised = 0;
  {
    const runtime::FloatScope scope(callers.without_traps().with_raised(0), callers);
    results = run_kernels();
    raised = FloatState::current().raised();
  }
  outputs.insert(outputs.end(), results.begin(), results.end());
  if ((raised & callers.traps()) != 0 && std::ranges::any_of(outputs, may_hold_nan_or_infinity)) {
    const Sandbox::Entered entered(before);
    static_cast<void>(variant.run_eagerly(inputs, symbols));
  }
  return results;
}

}  // namespace frit::frontend
