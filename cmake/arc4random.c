// LLVM refers to this function, which is all that a wheel would need of glibc 2.36. With a private
// one, the wheel also runs on Ubuntu 22.04.

#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

uint32_t arc4random(void) {
  uint32_t bits = 0;
  if (getentropy(&bits, sizeof(bits)) != 0) {
    abort();
  }
  return bits;
}
