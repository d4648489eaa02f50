#pragma once

#include <nanobind/nanobind.h>

namespace frit::python {

/// Holds the GIL. From Python 3.15 on, nanobind's own guard would also make the interpreter's exit
/// wait for it, even on a daemon thread. See process.cpp for what happens at exit instead.
class GilHolder {
 public:
  GilHolder() = default;
  ~GilHolder() { PyGILState_Release(state_); }
  GilHolder(const GilHolder&) = delete;
  GilHolder& operator=(const GilHolder&) = delete;

 private:
  PyGILState_STATE state_ = PyGILState_Ensure();
};

}  // namespace frit::python
