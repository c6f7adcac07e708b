#pragma once
#include <functional>

#include "fiber.h"
#include "launch.h"

namespace emulator {

// Runs the threads of a block as fibers. Each runs until it meets others, gives way or ends.
class Block {
 public:
  // Runs one block of a launch to its end, or until the device fails.
  static void run(const Launch& launch, unsigned index, const std::function<void()>& onSpin);

  // The block of the kernel's thread that is running.
  static Block& current() { return *running().owner; }

  // As in kernel/runtime.h.
  unsigned meetAll(bool vote);
  unsigned long long meetLanes(unsigned mask, unsigned long long value, int source);
  void yield();

  // Says what the running thread did wrong, and fails the device.
  [[noreturn]] void fail(Result error, const char* what);

 private:
  struct Thread : Place {
    Block* owner;
    Fiber fiber;

    // What it brought to a meeting, and what it takes away.
    unsigned mask;
    int source;
    unsigned long long value;
    unsigned long long result;
  };

  // A bit for each lane.
  struct Warp {
    unsigned alive;
    unsigned waiting;
  };

  char* const stacks;
  const Launch* launch;
  Fiber scheduler;
  Thread threads[MAX_THREADS_PER_BLOCK];
  Warp warps[MAX_THREADS_PER_BLOCK / WARP];
  std::vector<Thread*> thisPass;
  std::vector<Thread*> nextPass;
  std::vector<Thread*> atBarrier;
  size_t turn;  // in this pass
  unsigned alive;
  unsigned votes;

  Block();
  static Thread& running() { return *static_cast<Thread*>(const_cast<Place*>(place)); }
  [[noreturn]] static void threadMain();

  void prepare(unsigned index);
  void schedule(const std::function<void()>& onSpin);
  void passOn(Fiber* from);
  void releaseBarrier();
  void releaseLanes(unsigned warp, unsigned mask);
  void leave(const Thread& thread);
  void report(Result error, const Thread& thread, const char* what) const;
};

}  // namespace emulator
