// A process may exit while other threads are in frit, and `exit` would destroy the tables that they
// are reading, LLVM's too. So the linker sends the library's requests to destroy a static variable
// here, where they are dropped. The library is never unloaded, so nothing leaks.

#include <iostream>

extern "C" {

int __real___cxa_atexit(void (*destroy)(void*), void* object, void* library);

int __wrap___cxa_atexit(void (* /*destroy*/)(void*), void* /*object*/, void* /*library*/) {
  return 0;
}

}  // extern "C"

namespace frit::runtime {
namespace {

/// The last `std::ios_base::Init` to be destroyed would do this, but ours never are.
void flush_standard_streams(void* /*object*/) {
  for (std::ostream* stream : {&std::cout, &std::cerr, &std::clog}) {
    if (stream->rdbuf() != nullptr) {
      stream->rdbuf()->pubsync();
    }
  }
  for (std::wostream* stream : {&std::wcout, &std::wcerr, &std::wclog}) {
    if (stream->rdbuf() != nullptr) {
      stream->rdbuf()->pubsync();
    }
  }
}

[[maybe_unused]] const int flush_at_exit =
    __real___cxa_atexit(flush_standard_streams, nullptr, nullptr);

}  // namespace
}  // namespace frit::runtime
