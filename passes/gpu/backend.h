#pragma once

#include "passes/backend.h"

namespace frit::passes::gpu {

const Backend& backend();

}  // namespace frit::passes::gpu
