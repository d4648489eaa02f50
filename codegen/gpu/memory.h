#pragma once

#include <span>

#include "codegen/gpu/values.h"

// Accesses that a thread makes together. Those to neighbouring elements become one of up to 16
// bytes, provided that the addresses turn out to be aligned.
namespace frit::codegen::gpu {

/// Issues every load that the values need and that can be made now, so that all are in flight at
/// once. The vendor's compiler could not, as it must assume that any store may change them.
void write_loads(ValueWriter& writer, std::span<const ir::Expr> values);

/// Writes a group of stores. None may be a reduction, and no two may write the same element.
void write_stores(ValueWriter& writer, std::span<const ir::Store> stores);

/// Writes the statement, guarded by the address's condition.
void write_if(ValueWriter& writer, ir::Expr address, const std::string& statement);

}  // namespace frit::codegen::gpu
