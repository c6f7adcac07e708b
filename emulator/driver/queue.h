#pragma once
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>

namespace emulator {

class Queue;
using Work = std::function<void()>;

// A point in a queue. An empty one has always been reached.
struct Marker {
  std::shared_ptr<Queue> queue;
  size_t count = 0;

  bool isReached() const;
  void await() const;
};

// Does work in order, on a thread that lives for as long as there is some.
class Queue : public std::enable_shared_from_this<Queue> {
 public:
  void push(Work work);

  // Makes later work wait for a point in another queue.
  void follow(const Marker& marker);

  // The point after all that has been pushed, but for the last few.
  Marker end(size_t allBut = 0);

 private:
  friend Marker;

  std::mutex lock;
  std::condition_variable hasWork;
  std::condition_variable hasAdvanced;
  std::deque<Work> waiting;
  size_t pushed = 0;
  size_t done = 0;
  bool hasThread = false;

  void serve();
};

}  // namespace emulator
