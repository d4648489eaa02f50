#pragma once

#include "passes/loops/backend.h"

namespace frit::passes {

const Backend& cpu_backend();

}  // namespace frit::passes
