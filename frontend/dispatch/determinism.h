#pragma once

namespace frit::frontend {

/// Whether frit's own setting or a framework's asks GPUs for the same bits in each run.
bool requires_determinism();

/// A binding passes on its framework's setting whenever it takes a GPU tensor from that framework.
void follow_framework_determinism(bool is_required);

}  // namespace frit::frontend
