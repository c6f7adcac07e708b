#pragma once
#include <vector>

#include "api.h"
#include "queue.h"

namespace emulator {

using Action = std::function<void(Queue&)>;

// The operations on the streams of a capture, in order. Each stream is a branch, and branch 0 is
// the stream on which the capture began.
struct Graph {
  static constexpr int NONE = -1;

  struct Step {
    int branch;
    Action action;  // may be empty
    int after;      // an earlier step that this one waits for, or NONE
  };

  std::vector<Step> steps;
  std::vector<std::shared_ptr<void>> userObjects;
};

inline Handles<Graph, INVALID_VALUE> graphs;

}  // namespace emulator
