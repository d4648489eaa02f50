#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>
#include <frit/ops/random.h>

#include <cstdlib>

#include "support/files.h"

int main(int count, char** arguments) {
  // Every run starts cold, and leaves the user's own cache alone.
  const frit::testing::ScratchFolder cache;
  setenv("FRIT_CACHE_DIR", cache.path().c_str(), 1);
  unsetenv("FRIT_CACHE_MB");
  // The plain kernels are the oracle for compiled code, at every size.
  setenv("FRIT_COMPILED_EAGER", "0", 1);
  frit::manual_seed(0);
  return doctest::Context(count, arguments).run();
}
