#pragma once
#include <string>

#include "device.h"

namespace emulator {

// A kernel of a module. Modules are never unloaded.
struct Function {
  Device* device;
  const Kernel* kernel;
  std::string name;
};

// A kernel, its grid and block sizes, and a copy of its parameters.
class Launch {
 public:
  const Function& function;
  const unsigned blocks;
  const unsigned threads;

  Launch(const Function& function, unsigned blocks, unsigned threads, void* const* values);

  // Runs all blocks, and returns when they have ended.
  void run() const;

  // Runs the kernel's body for the current thread.
  void call() const { function.kernel->call(parameters); }

 private:
  // A unit of storage that is aligned for any parameter.
  struct alignas(128) AlignedStorage {
    char bytes[128];
  };

  std::vector<AlignedStorage> copies[MAX_PARAMETERS];
  void* parameters[MAX_PARAMETERS];
};

}  // namespace emulator
