#pragma once

#include "passes/loops/backend.h"

namespace frit::passes::gpu {

const Backend& backend();

}  // namespace frit::passes::gpu
