#pragma once
#include <thread>

#include "device.h"
#include "graph.h"

namespace emulator {

class Stream;

// The recording of a graph, from one stream and those that join it through events.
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
  std::vector<Branch> branches;  // none once it has ended
  bool isSpoilt = false;

  void admit(const std::shared_ptr<Stream>& stream);
  void record(int branch, Action action);
  Point mark(int branch);
  void follow(int branch, const Point& point);
  bool isJoined();

  // Frees the streams, and leaves the graph to whoever holds it.
  void end();

  // Invalidates the capture, and fails the call that did so.
  [[noreturn]] void spoil(Result error);
};

// A capture with a stream that the device's legacy stream would wait for, if there is one.
std::shared_ptr<Capture> blockingCaptureOn(const Device& device);

// For a call that waits for all of a device's streams.
void refuseCapturesOn(const Device& device);

// For a call that CUDA counts as potentially unsafe, which the modes of this thread and of the
// captures under way may forbid.
void refuseUnsafeCall();

}  // namespace emulator
