// Switching between stacks on x86-64, with no system call. A fiber is its saved stack pointer.
#pragma once

namespace emulator {

using Fiber = void*;

// Saves the running fiber in `from`, and goes on with `to`.
extern "C" void switchFiber(Fiber* from, Fiber to);

// A fiber that will start in a function, which must not return. The top is aligned to 16 bytes.
inline Fiber newFiber(char* stackTop, void (*start)()) {
  constexpr int SAVED_REGISTERS = 6;
  void** top = reinterpret_cast<void**>(stackTop);
  top[-1] = nullptr;  // where start would return to, which ends a backtrace
  top[-2] = reinterpret_cast<void*>(start);
  return top - 2 - SAVED_REGISTERS;
}

}  // namespace emulator
