// Switches between stacks on x86-64 without a system call. A fiber is its saved stack pointer.
#pragma once

namespace emulator {

using Fiber = void*;

// Saves the running fiber in `from`, and resumes `to`.
extern "C" void switchFiber(Fiber* from, Fiber to);

// Creates a fiber that starts in a function, which must not return. stackTop must be aligned to 16
// bytes.
inline Fiber newFiber(char* stackTop, void (*start)()) {
  constexpr int SAVED_REGISTERS = 6;
  void** top = reinterpret_cast<void**>(stackTop);
  top[-1] = nullptr;  // a null return address, which ends a backtrace
  top[-2] = reinterpret_cast<void*>(start);
  return top - 2 - SAVED_REGISTERS;
}

}  // namespace emulator
