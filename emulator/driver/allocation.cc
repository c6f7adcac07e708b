// Allocates memory that stays within the process: device memory, pool memory and pinned host
// memory.
#include <sys/mman.h>

#include "region.h"
#include "stream.h"

namespace emulator {

struct Pool {
  Device* device;
  DeviceSet accessibleBy;
};

namespace {

Handles<Pool, INVALID_VALUE> pools;

size_t withGuard(size_t bytes) { return (bytes + PAGE - 1) / PAGE * PAGE + PAGE; }

// Maps pages that are committed when touched, followed by a guard page.
Address mapGuardedPages(size_t bytes) {
  size_t all = withGuard(bytes);
  void* pages = mmap(nullptr, all, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  require(pages != MAP_FAILED, OUT_OF_MEMORY);
  Address start = static_cast<Address>(pages);
  mprotect(start + all - PAGE, PAGE, PROT_NONE);
  fillWithGarbage(start, bytes);
  return start;
}

Address allocate(Device& device, size_t bytes, const DeviceSet* accessibleBy) {
  require(bytes > 0);
  auto charge = std::make_shared<MemoryCharge>(device, bytes);
  Address start = mapGuardedPages(bytes);
  addRegion({Region::ALLOCATED, start, bytes, &device, accessibleBy, charge});
  return start;
}

// Unregisters a region, and returns it.
Region takeRegion(Address start, Region::Kind kind, Result otherwise = INVALID_VALUE) {
  const Region* found = regionAt(start);
  require(found && found->start == start && found->kind == kind, otherwise);
  Region region = *found;
  removeRegion(start);
  return region;
}

// Frees a region. Like CUDA, this first waits for all of the device's work.
void freeWhenIdle(Address start, Region::Kind kind) {
  currentDevice();
  if (!start) return;
  refuseUnsafeCall();
  Region region = takeRegion(start, kind);
  awaitIdle(*region.device);
  munmap(start, withGuard(region.bytes));
}

// Returns the stream for an allocation. It must not be capturing, because graphs that own memory
// are not emulated.
std::shared_ptr<Stream> allocatingStream(Stream* handle) {
  auto stream = streamOf(handle);
  require(!stream->capture, NOT_SUPPORTED);
  refuseUnsafeCall();
  return stream;
}

}  // namespace

API cuMemAlloc_v2(Address* out, size_t bytes) {
  return api([&] {
    Device& device = currentDevice();
    refuseUnsafeCall();
    setOutput(out, allocate(device, bytes, &device.accessibleBy));
  });
}

API cuMemFree_v2(Address start) {
  return api([&] { freeWhenIdle(start, Region::ALLOCATED); });
}

API cuMemPoolCreate(Pool** out, const Properties* properties) {
  return api([&] {
    Device& device = properties->device();
    setOutput(out, pools.add(std::make_shared<Pool>(Pool{&device, device.bit()})));
  });
}

API cuMemPoolSetAccess(Pool* handle, const Access* accesses, size_t count) {
  return api([&] {
    auto pool = pools.get(handle);
    for (size_t i = 0; i < count; i++) accesses[i].applyTo(pool->accessibleBy, *pool->device);
  });
}

API cuMemAllocFromPoolAsync(Address* out, size_t bytes, Pool* handle, Stream* stream) {
  return api([&] {
    allocatingStream(stream);
    auto pool = pools.get(handle);
    setOutput(out, allocate(*pool->device, bytes, &pool->accessibleBy));
  });
}

API cuMemFreeAsync(Address start, Stream* handle) {
  return api([&] {
    Queue& queue = allocatingStream(handle)->next();
    size_t bytes = takeRegion(start, Region::ALLOCATED).bytes;
    queue.push([=] { munmap(start, withGuard(bytes)); });
  });
}

API cuMemHostAlloc(Address* out, size_t bytes, unsigned) {
  return api([&] {
    Device& device = currentDevice();
    refuseUnsafeCall();
    require(out && bytes > 0);
    *out = mapGuardedPages(bytes);
    addRegion({Region::HOST_ALLOCATED, *out, bytes, &device, nullptr});
  });
}

API cuMemFreeHost(Address start) {
  return api([&] { freeWhenIdle(start, Region::HOST_ALLOCATED); });
}

API cuMemHostRegister_v2(Address start, size_t bytes, unsigned) {
  return api([&] {
    Device& device = currentDevice();
    refuseUnsafeCall();
    size_t offset = uintptr_t(start) % PAGE;
    bool isMapped = msync(start - offset, bytes + offset, MS_ASYNC) == 0;
    require(bytes > 0 && isMapped);
    require(!overlapsRegion(start, bytes), HOST_MEMORY_ALREADY_REGISTERED);
    addRegion({Region::HOST_REGISTERED, start, bytes, &device, nullptr});
  });
}

API cuMemHostUnregister(Address start) {
  return api([&] {
    currentDevice();
    refuseUnsafeCall();
    awaitIdle(*takeRegion(start, Region::HOST_REGISTERED, HOST_MEMORY_NOT_REGISTERED).device);
  });
}

API cuMemHostGetDevicePointer_v2(Address* out, Address address, unsigned flags) {
  return api([&] {
    currentDevice();
    const Region* region = regionAt(address);
    require(region && region->isHost() && flags == 0);
    setOutput(out, address);
  });
}

}  // namespace emulator
