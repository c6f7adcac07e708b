#pragma once
#include <string>

#include "device.h"

namespace emulator {

// A kernel of a module. Modules stay loaded for good.
struct Function {
  Device* device;
  const Kernel* kernel;
  std::string name;
};

// A kernel with its sizes and a copy of its parameters.
class Launch {
 public:
  const Function& function;
  const unsigned blocks;
  const unsigned threads;

  Launch(const Function& function, unsigned blocks, unsigned threads, void* const* values);

  // Runs all blocks, and returns when they have ended.
  void run() const;

  // Runs the current thread of the kernel.
  void call() const { function.kernel->call(parameters); }

 private:
  // Aligned for any parameter.
  struct alignas(128) Cell {
    char bytes[128];
  };

  std::vector<Cell> copies[MAX_PARAMETERS];
  void* parameters[MAX_PARAMETERS];
};

}  // namespace emulator
