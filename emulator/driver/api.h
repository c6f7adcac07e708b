// Helpers that all of the driver's functions share. One lock guards the driver's state, and work on
// a queue never takes it. A function fails by throwing its Result.
#pragma once
#include <map>
#include <memory>
#include <mutex>

#include "../kernel/runtime.h"
#include "result.h"

#define API extern "C" EMULATOR_EXPORT Result

namespace emulator {

// A CUdeviceptr, which in the emulator is also a host address.
using Address = char*;

inline std::mutex driverLock;
inline bool initialised;
inline thread_local bool inCallback;

inline void require(bool condition, Result otherwise = INVALID_VALUE) {
  if (!condition) throw otherwise;
}

// Runs the body of a driver function under the lock, and returns its Result.
template <class Body>
Result api(Body body) {
  std::lock_guard guard(driverLock);
  try {
    require(initialised, NOT_INITIALIZED);
    require(!inCallback, NOT_PERMITTED);
    body();
    return SUCCESS;
  } catch (Result error) {
    return error;
  }
}

// Stores a function's result through its output pointer.
template <class T, class Value>
void setOutput(T* out, Value value) {
  require(out);
  *out = value;
}

// Releases the driver's lock while this thread waits.
struct Unlocked {
  Unlocked() { driverLock.unlock(); }
  ~Unlocked() { driverLock.lock(); }
};

// The objects of one type that the user holds. An object's handle is its address.
template <class T, Result UNKNOWN = INVALID_HANDLE>
class Handles {
 public:
  T* add(std::shared_ptr<T> object) { return (objects[object.get()] = object).get(); }

  std::shared_ptr<T> get(T* handle) const {
    auto found = objects.find(handle);
    require(found != objects.end(), UNKNOWN);
    return found->second;
  }

  void remove(T* handle) { require(objects.erase(handle), UNKNOWN); }

 private:
  // The map is never destroyed, because other threads may still call while the process exits.
  std::map<T*, std::shared_ptr<T>>& objects = *new std::map<T*, std::shared_ptr<T>>();
};

}  // namespace emulator
