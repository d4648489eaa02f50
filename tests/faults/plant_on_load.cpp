// Plants the faults in the thread that loads it: for a copy of the command, and for Python.

#include <optional>

#include "support/planted_faults.h"

namespace {

std::optional<frit::testing::PlantedFaults> faults(std::in_place);

}  // namespace

extern "C" void frit_set_faults(bool are_planted) {
  faults.reset();
  if (are_planted) {
    faults.emplace();
  }
}
