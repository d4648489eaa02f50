// What the Python tests call, through ctypes, where there is no GPU.

#include "runtime/gpu/context.h"
#include "support/emulated_gpu.h"

extern "C" void frit_install_emulated_gpus() {
  frit::testing::install_emulated_gpus();
}

/// Memory of the emulated "cuda", which is never freed. The host can read it.
extern "C" void* frit_allocate_emulated(std::size_t bytes) {
  return frit::runtime::gpu::Context::of("cuda").driver().allocate(bytes);
}
