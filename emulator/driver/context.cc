// Each thread's stack of contexts.
#include <algorithm>

#include "stream.h"

namespace emulator {
namespace {

thread_local std::vector<Device*> contexts;

Device* known(Device* context) {
  require(std::ranges::count(devices(), context), INVALID_CONTEXT);
  return context;
}

Device* top() { return contexts.empty() ? nullptr : contexts.back(); }

}  // namespace

Device& currentDevice() {
  known(top())->check();
  return *top();
}

API cuDevicePrimaryCtxRetain(Device** context, int device) {
  return api([&] { give(context, &deviceAt(device)); });
}

API cuDevicePrimaryCtxRelease_v2(int device) {
  return api([&] { deviceAt(device); });
}

API cuCtxPushCurrent_v2(Device* context) {
  return api([&] { contexts.push_back(known(context)); });
}

API cuCtxPopCurrent_v2(Device** context) {
  return api([&] {
    if (context) *context = top();
    known(top());
    contexts.pop_back();
  });
}

API cuCtxSetCurrent(Device* context) {
  return api([&] {
    if (context) known(context);
    if (top()) contexts.pop_back();
    if (context) contexts.push_back(context);
  });
}

API cuCtxGetCurrent(Device** context) {
  return api([&] { give(context, top()); });
}

API cuCtxGetDevice(int* device) {
  return api([&] { give(device, known(top())->ordinal); });
}

API cuCtxSynchronize() {
  return api([&] {
    Device& device = currentDevice();
    refuseCapturesOn(device);
    awaitIdle(device);
    device.check();
  });
}

API cuCtxEnablePeerAccess(Device* peer, unsigned flags) {
  return api([&] {
    Device& device = currentDevice();
    require(flags == 0);
    require(known(peer) != &device && device.canReach(*peer), PEER_ACCESS_UNSUPPORTED);
    require(!(peer->reachedBy & device.bit()), PEER_ACCESS_ALREADY_ENABLED);
    peer->reachedBy |= device.bit();
  });
}

}  // namespace emulator
