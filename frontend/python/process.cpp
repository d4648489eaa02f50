// What the module needs of the interpreter's process: Ctrl-C, and an exit that daemon threads
// survive.

#include <nanobind/nanobind.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <unwind.h>

#include "frontend/python/gil.h"
#include "runtime/core/interrupts.h"

namespace frit::python {
namespace {

namespace nb = nanobind;

/// Python handles signals on the main thread alone, so the others need not take the GIL.
void run_signal_handlers() {
  if (syscall(SYS_gettid) != getpid() || Py_IsInitialized() == 0) {
    return;
  }
  const GilHolder gil;
  if (PyErr_CheckSignals() != 0) {
    throw nb::python_error();
  }
}

[[maybe_unused]] const bool checks_signals =
    (runtime::set_interrupt_check(run_signal_handlers), true);

[[noreturn]] void wait_for_exit() {
  while (true) {
    pause();
  }
}

}  // namespace
}  // namespace frit::python

// The linker sends the module's uses of these two functions here. Each holds a daemon thread until
// the process ends, as Python itself does from version 3.14 on.
extern "C" {

_Unwind_Reason_Code __real___gxx_personality_v0(int version, _Unwind_Action actions,
                                                _Unwind_Exception_Class kind,
                                                _Unwind_Exception* exception,
                                                _Unwind_Context* context);
PyGILState_STATE __real_PyGILState_Ensure();

/// At exit, Python ends a thread that wants the GIL by unwinding its stack. Our destructors would
/// then touch Python's objects with no GIL, so the unwinding stops before the first of them runs.
_Unwind_Reason_Code __wrap___gxx_personality_v0(int version, _Unwind_Action actions,
                                                _Unwind_Exception_Class kind,
                                                _Unwind_Exception* exception,
                                                _Unwind_Context* context) {
  if ((actions & _UA_FORCE_UNWIND) != 0 && Py_IsInitialized() == 0) {
    frit::python::wait_for_exit();
  }
  return __real___gxx_personality_v0(version, actions, kind, exception, context);
}

/// A thread that comes back after the interpreter has gone would crash in making a thread state.
PyGILState_STATE __wrap_PyGILState_Ensure() {
  if (Py_IsInitialized() == 0 && PyGILState_GetThisThreadState() == nullptr) {
    frit::python::wait_for_exit();
  }
  return __real_PyGILState_Ensure();
}

}  // extern "C"
