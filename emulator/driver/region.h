// The memory that the driver knows.
#pragma once
#include "device.h"

namespace emulator {

constexpr size_t PAGE = 4096;

// Counts against a device's memory for as long as it lives.
class Charge {
 public:
  Charge(Device& device, size_t bytes);
  Charge(const Charge&) = delete;
  ~Charge() { device.usedBytes -= bytes; }

 private:
  Device& device;
  const size_t bytes;
};

struct Region {
  enum Kind { ALLOCATED, MAPPED, HOST_ALLOCATED, HOST_REGISTERED };

  Kind kind;
  Address start;
  size_t bytes;
  Device* device;
  const DeviceSet* reachedBy;        // null for host memory, which all devices reach
  std::shared_ptr<void> keeps = {};  // what must live as long as the region
  unsigned long long id = 0;

  // The reservation of a mapping. Otherwise the region itself.
  Address rangeStart = start;
  size_t rangeBytes = bytes;

  bool isHost() const { return !reachedBy; }
  bool isReachedBy(const Device& user) const { return isHost() || (*reachedBy & user.bit()); }
};

// CUmemLocation.
struct Location {
  int type;
  int id;

  Device& device() const;
};

// CUmemAccessDesc.
struct Access {
  Location location;
  int flags;

  // Gives or takes the access to an owner's memory.
  void applyTo(DeviceSet& reachedBy, const Device& owner) const;
};

// How CUmemAllocationProp and CUmemPoolProps both begin.
struct Properties {
  int type;
  int handleTypes;
  Location location;

  Device& device() const;
};

void addRegion(Region region);
void removeRegion(Address start);

// The region around an address, or null.
Region* regionAt(Address address);

bool overlapsRegion(Address start, size_t bytes);

// Whether all the bytes lie in one region, or in mappings that adjoin and are open to some device.
bool isUsable(Address start, size_t bytes);

// Fills the start of new memory with rubbish, since CUDA does not promise zeros.
void soil(Address start, size_t bytes);

}  // namespace emulator
