#pragma once

#include "passes/serial/kernel_writer.h"

namespace frit::passes::serial {

/// Where an iteration of a counted recurrence loads what the one before it stored, passes the value
/// on in a variable instead. The next iteration then need not wait for memory.
///
///     repeat for i < n:                 first a = y[0]
///       y[i + 1] = y[i] * 0.9     ->    repeat for i < n:
///                                         y[i + 1] = next a = a * 0.9
void forward_stores(ir::Recurrence& recurrence, KernelWriter& kernel);

}  // namespace frit::passes::serial
