#pragma once
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>

namespace emulator {

class Queue;
using Work = std::function<void()>;

// A position in a queue. A marker without a queue always counts as reached.
struct Marker {
  std::shared_ptr<Queue> queue;
  size_t count = 0;

  bool isReached() const;
  void await() const;
};

// Runs work in order, on a thread that ends once the queue has been empty for a while.
class Queue : public std::enable_shared_from_this<Queue> {
 public:
  void push(Work work);

  // Makes later work wait for a position in another queue.
  void follow(const Marker& marker);

  // Returns the position after all pushed work, except the last `allBut` items.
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
