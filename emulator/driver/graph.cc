// Launches graphs, and manages the user objects that they keep alive.
#include <thread>

#include "stream.h"

namespace emulator {

struct Executable {
  std::shared_ptr<const Graph> graph;
  std::map<int, std::shared_ptr<Queue>> sideQueues;
  Marker lastLaunch;

  // All branches fork from the first and join it again, so its queue spans the whole launch.
  void launch(Queue& first) {
    first.follow(lastLaunch);
    std::vector<Marker> ends;
    for (const Graph::Step& step : graph->steps) {
      Queue& queue = step.branch == 0 ? first : sideQueue(step.branch);
      if (step.after != Graph::NONE) queue.follow(ends[step.after]);
      if (step.action) step.action(queue);
      ends.push_back(queue.end());
    }
    first.push([keptUntilDone = graph] {});
    lastLaunch = first.end();
  }

  Queue& sideQueue(int branch) {
    if (!sideQueues[branch]) sideQueues[branch] = std::make_shared<Queue>();
    return *sideQueues[branch];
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
    auto executable = std::make_shared<Executable>();
    executable->graph = std::make_shared<Graph>(*graphs.get(graph));
    setOutput(out, executables.add(executable));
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
