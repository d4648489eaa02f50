#pragma once

#include <doctest/doctest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <functional>

namespace frit::testing {

/// A child that hangs is ended by its alarm.
inline pid_t start_child(const std::function<bool()>& succeeds) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(120);
    try {
      _exit(succeeds() ? 0 : 1);
    } catch (...) {
      _exit(2);
    }
  }
  REQUIRE(child > 0);
  return child;
}

/// As `waitpid` gives it: 0 for success.
inline int status_of(pid_t child) {
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

inline int status_in_child(const std::function<bool()>& succeeds) {
  return status_of(start_child(succeeds));
}

}  // namespace frit::testing
