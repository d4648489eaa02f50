#pragma once

namespace frit::runtime {

/// An f16 in memory. On AArch64, C++ has `_Float16` only from GCC 13 on.
#ifdef __aarch64__
using Half = __fp16;
#else
using Half = _Float16;
#endif

}  // namespace frit::runtime
