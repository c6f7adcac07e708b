#pragma once
#include <atomic>
#include <vector>

#include "api.h"

namespace emulator {

constexpr int ARCHITECTURE = 90;
constexpr int MULTIPROCESSORS = 8;
constexpr int MAX_BLOCKS_PER_MULTIPROCESSOR = 32;
constexpr int MAX_THREADS_PER_BLOCK = 1024;
constexpr int WARP = 32;

// A bit for each device, by its ordinal.
using DeviceSet = unsigned;

// A GPU and its primary context. It is never destroyed.
struct Device {
  const int ordinal;
  const int slot;  // its index in the machine, regardless of CUDA_VISIBLE_DEVICES

  DeviceSet accessibleBy = bit();  // the devices that may access its cuMemAlloc memory
  std::atomic<size_t> usedBytes = 0;
  int streamCount = 0;
  int streamTableSize = 0;  // the most streams that have existed at once
  std::atomic<long long> stallsAllowedFrom = 0;  // a time of clockNanos

  // The error of the first kernel that failed. From then on the device runs nothing.
  std::atomic<Result> fault = SUCCESS;

  DeviceSet bit() const { return 1u << ordinal; }
  bool canAccess(const Device& owner) const { return canAccessSlot(owner.slot); }
  bool canAccessSlot(int owner) const;
  void check() const { require(fault == SUCCESS, fault); }
};

// Returns the devices that this process sees.
const std::vector<Device*>& devices();

Device& deviceAt(int ordinal);

// Returns the device in a slot, or null if this process does not see it.
Device* visibleDeviceIn(int slot);

// Returns the device of this thread's context. Throws if that device has failed.
Device& currentDevice();

}  // namespace emulator
