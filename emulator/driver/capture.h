#pragma once
#include <thread>

#include "device.h"
#include "graph.h"

namespace emulator {

class Stream;

// Records a graph from one stream, and from the streams that join it through events.
struct Capture : std::enable_shared_from_this<Capture> {
  enum Mode { GLOBAL, THREAD_LOCAL, RELAXED };

  // For each branch, how many of its actions come before some point.
  using Progress = std::map<int, int>;

  struct Point {
    int step;
    Progress progress;
  };

  struct Branch {
    std::shared_ptr<Stream> stream;
    Progress progress;
  };

  Mode mode = GLOBAL;
  unsigned long long id = 0;
  const std::thread::id thread = std::this_thread::get_id();
  const std::shared_ptr<Graph> graph = std::make_shared<Graph>();
  std::vector<Branch> branches;  // empty once the capture has ended
  bool isInvalidated = false;

  void addStream(const std::shared_ptr<Stream>& stream);
  void record(int branch, Action action);
  Point mark(int branch);
  void follow(int branch, const Point& point);
  bool isJoined();

  // Detaches the streams, and leaves the graph to whoever holds it.
  void end();

  // Invalidates the capture, and fails the current call with this error.
  [[noreturn]] void invalidate(Result error);
};

// Returns a capture with a stream that the device's legacy stream would wait for, or null.
std::shared_ptr<Capture> blockingCaptureOn(const Device& device);

// Fails a call that waits for all of a device's streams, if one of them is capturing.
void refuseCapturesOn(const Device& device);

// Fails a call that CUDA counts as potentially unsafe, if the capture modes of this thread and of
// the active captures forbid it.
void refuseUnsafeCall();

}  // namespace emulator
