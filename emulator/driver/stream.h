#pragma once
#include "capture.h"
#include "device.h"
#include "queue.h"

namespace emulator {

class Stream {
 public:
  enum Kind { BLOCKING, NON_BLOCKING, LEGACY };

  Device& device;
  const Kind kind;
  const unsigned long long id;

  // While it is capturing, its work goes to one branch of the capture's graph.
  std::shared_ptr<Capture> capture;
  int branch = 0;

  Stream(Device& device, Kind kind);

  // Does something to the stream's queue now or, if capturing, whenever the graph is launched.
  void apply(Action action);

  // Like apply, for work that a failed device leaves undone. Waits while the queue is full.
  void enqueue(Work work);

  // Waits for all that has been enqueued, and throws if the device has failed.
  void finish();

  // The queue, for work that comes next: behind whatever the legacy stream's rule puts first.
  Queue& next();

 private:
  const std::shared_ptr<Queue> queue = std::make_shared<Queue>();
};

// Also takes the handles of the default streams, which need a context.
std::shared_ptr<Stream> streamOf(Stream* handle);

// For a call that a capturing stream refuses, at the cost of its capture.
std::shared_ptr<Stream> uncapturedStreamOf(Stream* handle);

// Waits for all that has been enqueued on a device.
void awaitIdle(Device& device);

}  // namespace emulator
