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

// A GPU and also its primary context, which is the only one. It is never destroyed.
struct Device {
  const int ordinal;
  const int slot;  // its place in the machine, whatever CUDA_VISIBLE_DEVICES says

  DeviceSet reachedBy = bit();  // whose kernels may use what cuMemAlloc gives here
  std::atomic<size_t> usedBytes = 0;

  // Why a kernel failed. From then on the device runs nothing.
  std::atomic<Result> fault = SUCCESS;

  DeviceSet bit() const { return 1u << ordinal; }
  bool canReach(const Device& owner) const;
  void check() const { require(fault == SUCCESS, fault); }
};

// Those that this process sees.
const std::vector<Device*>& devices();

Device& deviceAt(int ordinal);

// The device of this thread's context, which must be sound.
Device& currentDevice();

}  // namespace emulator
