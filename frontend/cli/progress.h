#pragma once

#include <fmt/core.h>
#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>
#include <utility>

namespace frit::cli {

/// One line on the standard error stream that says what a command is doing, and for how long it has
/// run. It appears only on a terminal and after a moment. Destroy it before printing anything else.
class Progress {
 public:
  explicit Progress(std::string text = {}) : text_(std::move(text)) {
    const char* terminal = std::getenv("TERM");
    if (isatty(STDERR_FILENO) == 1 && terminal != nullptr && std::string_view(terminal) != "dumb") {
      painter_ = std::jthread([this](const std::stop_token& stop) { paint_until(stop); });
    }
  }

  /// The text must hold no control characters.
  void show(std::string text) {
    const std::lock_guard lock(mutex_);
    text_ = std::move(text);
  }

 private:
  void paint_until(const std::stop_token& stop) {
    using Clock = std::chrono::steady_clock;
    constexpr std::chrono::milliseconds interval(100);
    const Clock::time_point start = Clock::now();
    std::condition_variable_any stopped;
    std::unique_lock lock(mutex_);
    bool is_shown = false;
    while (!stopped.wait_for(lock, stop, interval, [&] { return stop.stop_requested(); })) {
      const std::chrono::duration<double> elapsed = Clock::now() - start;
      // Wrapping is off meanwhile, as a second line could not be erased.
      std::fputs(
          fmt::format("\r\033[K\033[?7l{:.1f} s  {}\033[?7h", elapsed.count(), text_).c_str(),
          stderr);
      is_shown = true;
    }
    if (is_shown) {
      std::fputs("\r\033[K", stderr);
    }
  }

  std::mutex mutex_;
  std::string text_;
  /// Last, so that it ends before what it reads is destroyed.
  std::jthread painter_;
};

auto with_progress(std::string text, const auto& work) {
  const Progress progress(std::move(text));
  return work();
}

}  // namespace frit::cli
