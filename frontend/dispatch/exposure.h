#pragma once

// Memory is exposed if the program may hold a plain pointer to it. Code that uses such a pointer
// tells frit nothing, so ops on exposed memory cannot simply wait for a function's body to return.

#include <frit/tensor.h>

#include <cstdint>
#include <functional>
#include <memory>

#include "runtime/core/array.h"

namespace frit::frontend {

/// The tensor's array. Raises, as reading values does, inside a compiled function.
const runtime::Array& readable_array(const Tensor& tensor);

/// What the program can do through its pointers.
enum class Exposure : std::uint8_t { none, readable, writable };

/// The owner for memory that the program lends, which is writable. `deleter` may be empty.
std::shared_ptr<void> lent_memory(void* data, std::function<void()> deleter);

/// Records that the program has been given a pointer. This holds for all of the array's
/// allocation, for as long as that lives.
void expose(const runtime::Array& array, Exposure exposure);

Exposure exposure_of(const runtime::Array& array);

}  // namespace frit::frontend
