#include "queue.h"

#include <sys/prctl.h>

#include <thread>

namespace emulator {

constexpr std::chrono::milliseconds IDLE_TIMEOUT(200);

bool Marker::isReached() const {
  if (!queue) return true;
  std::lock_guard guard(queue->lock);
  return queue->done >= count;
}

void Marker::await() const {
  if (!queue) return;
  std::unique_lock guard(queue->lock);
  queue->hasAdvanced.wait(guard, [&] { return queue->done >= count; });
}

void Queue::push(Work work) {
  std::lock_guard guard(lock);
  waiting.push_back(std::move(work));
  pushed++;
  if (!hasThread) std::thread(&Queue::serve, shared_from_this()).detach();
  hasThread = true;
  hasWork.notify_one();
}

void Queue::follow(const Marker& marker) {
  if (marker.queue.get() != this && !marker.isReached()) push([marker] { marker.await(); });
}

Marker Queue::end(size_t allBut) {
  std::lock_guard guard(lock);
  return {shared_from_this(), pushed - std::min(pushed, allBut)};
}

void Queue::serve() {
  prctl(PR_SET_NAME, "emulated-gpu");
  prctl(PR_SET_TIMERSLACK, 1000);  // The default of 50 us would dominate a short sleep.
  std::unique_lock guard(lock);
  while (hasWork.wait_for(guard, IDLE_TIMEOUT, [&] { return !waiting.empty(); })) {
    Work work = std::move(waiting.front());
    waiting.pop_front();
    guard.unlock();
    work();
    work = nullptr;
    guard.lock();
    done++;
    hasAdvanced.notify_all();
  }
  hasThread = false;
}

}  // namespace emulator
