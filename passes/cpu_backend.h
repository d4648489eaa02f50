#pragma once

#include "passes/backend.h"

namespace frit::passes {

const Backend& cpu_backend();

}  // namespace frit::passes
