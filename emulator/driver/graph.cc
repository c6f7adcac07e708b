// Launches graphs, and manages the user objects that they keep alive.
#include <thread>

#include "stream.h"

namespace emulator {

// A graph's nodes, spread over queues so that no node is behind one that it does not depend on.
struct Executable {
  struct Step {
    Action action;
    size_t queue;
    std::vector<size_t> after;  // the earlier steps that this one waits for
  };

  std::vector<Step> steps;
  std::vector<std::shared_ptr<Queue>> sideQueues;  // queue 0 is that of the launch's stream
  std::vector<std::shared_ptr<void>> userObjects;
  Marker lastLaunch;

  explicit Executable(const Graph& graph) : userObjects(graph.userObjects) {
    using Counts = std::map<size_t, size_t>;  // a number of steps for each queue
    Counts lengths;
    std::vector<Counts> doneAfter;  // for each step, the steps that have run once it ends
    std::map<Node*, size_t> stepOf;
    Nodes all;
    for (const auto& node : graph.nodes) all.push_back(node.get());
    for (Node* node : withAncestors(all)) {
      Step step = {node->action, 0, {}};
      Counts done;
      for (Node* dependency : node->dependencies) {
        require(stepOf.contains(dependency));  // Otherwise the graph has a cycle.
        step.after.push_back(stepOf[dependency]);
        for (auto [queue, count] : doneAfter[stepOf[dependency]]) {
          done[queue] = std::max(done[queue], count);
        }
      }
      while (done[step.queue] < lengths[step.queue]) step.queue++;
      if (step.queue > sideQueues.size()) sideQueues.push_back(std::make_shared<Queue>());
      done[step.queue] = ++lengths[step.queue];
      stepOf[node] = steps.size();
      steps.push_back(step);
      doneAfter.push_back(done);
    }
  }

  void launch(Queue& first) {
    first.follow(lastLaunch);
    for (const auto& side : sideQueues) side->follow(first.end());
    std::vector<Marker> ends;
    for (const Step& step : steps) {
      Queue& queue = step.queue == 0 ? first : *sideQueues[step.queue - 1];
      for (size_t earlier : step.after) queue.follow(ends[earlier]);
      step.action(queue);
      ends.push_back(queue.end());
    }
    for (const auto& side : sideQueues) first.follow(side->end());
    first.push([keptUntilDone = userObjects] {});
    lastLaunch = first.end();
  }
};

struct UserObject {
  void* data;
  void (*destroy)(void*);
  unsigned references;  // held by the user; each graph has a shared_ptr instead

  UserObject(void* data, void (*destroy)(void*), unsigned references)
      : data(data), destroy(destroy), references(references) {}

  ~UserObject() {
    std::thread([data = data, destroy = destroy] {
      inCallback = true;
      destroy(data);
    }).detach();
  }
};

namespace {

constexpr unsigned NO_DESTRUCTOR_SYNC = 1;
constexpr unsigned MOVE_REFERENCES = 1;

Handles<Executable, INVALID_VALUE> executables;
Handles<UserObject, INVALID_VALUE> userObjects;

void release(UserObject* handle, unsigned count) {
  auto object = userObjects.get(handle);
  require(count > 0 && count <= object->references);
  object->references -= count;
  if (object->references == 0) userObjects.remove(handle);
}

}  // namespace

API cuGraphInstantiateWithFlags(Executable** out, Graph* graph, unsigned long long) {
  return api([&] {
    currentDevice();
    setOutput(out, executables.add(std::make_shared<Executable>(*graphs.get(graph))));
  });
}

// Only checks its arguments, since the emulator has nothing to upload.
API cuGraphUpload(Executable* executable, Stream* handle) {
  return api([&] {
    executables.get(executable);
    uncapturedStreamOf(handle);
  });
}

API cuGraphLaunch(Executable* executable, Stream* handle) {
  return api([&] { executables.get(executable)->launch(uncapturedStreamOf(handle)->next()); });
}

API cuGraphDestroy(Graph* graph) {
  return api([&] { graphs.remove(graph); });
}

API cuGraphExecDestroy(Executable* executable) {
  return api([&] { executables.remove(executable); });
}

API cuUserObjectCreate(UserObject** out, void* data, void (*destroy)(void*), unsigned references,
                       unsigned flags) {
  return api([&] {
    require(out && destroy && references > 0 && flags == NO_DESTRUCTOR_SYNC);
    *out = userObjects.add(std::make_shared<UserObject>(data, destroy, references));
  });
}

API cuUserObjectRelease(UserObject* object, unsigned count) {
  return api([&] { release(object, count); });
}

API cuGraphRetainUserObject(Graph* graph, UserObject* object, unsigned count, unsigned flags) {
  return api([&] {
    require(count > 0 && flags <= MOVE_REFERENCES);
    graphs.get(graph)->userObjects.push_back(userObjects.get(object));
    if (flags == MOVE_REFERENCES) release(object, count);
  });
}

}  // namespace emulator
