#pragma once
#include <algorithm>
#include <chrono>
#include <thread>

namespace emulator {

// Gives the processor away during a wait: for longer, the longer the wait has lasted.
class Backoff {
 public:
  void pause() {
    if (pauses++ < YIELDS) return std::this_thread::yield();
    std::this_thread::sleep_for(sleep);
    sleep = std::min(sleep + sleep / 8, LONGEST);
  }

 private:
  static constexpr unsigned YIELDS = 4;
  static constexpr std::chrono::microseconds LONGEST{1000};

  unsigned pauses = 0;
  std::chrono::microseconds sleep{20};
};

}  // namespace emulator
