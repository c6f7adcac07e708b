#pragma once
#include <algorithm>
#include <chrono>
#include <thread>

namespace emulator {

// Yields the processor during a wait, and then sleeps for increasing times.
class Backoff {
 public:
  void pause() {
    if (pauses++ < YIELDS) return std::this_thread::yield();
    std::this_thread::sleep_for(sleep);
    sleep = std::min(sleep + sleep / 8, MAX_SLEEP);
  }

 private:
  static constexpr unsigned YIELDS = 4;
  static constexpr std::chrono::microseconds MAX_SLEEP{1000};

  unsigned pauses = 0;
  std::chrono::microseconds sleep{20};
};

}  // namespace emulator
