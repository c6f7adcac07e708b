// Keeps each thread's stack of contexts.
#include <algorithm>

#include "stream.h"

namespace emulator {
namespace {

thread_local std::vector<Device*> contexts;

Device* checkedContext(Device* context) {
  require(std::ranges::count(devices(), context), INVALID_CONTEXT);
  return context;
}

Device* top() { return contexts.empty() ? nullptr : contexts.back(); }

}  // namespace

Device& currentDevice() {
  checkedContext(top())->check();
  return *top();
}

API cuDevicePrimaryCtxRetain(Device** context, int device) {
  return api([&] { setOutput(context, &deviceAt(device)); });
}

API cuDevicePrimaryCtxRelease_v2(int device) {
  return api([&] { deviceAt(device); });
}

API cuCtxPushCurrent_v2(Device* context) {
  return api([&] { contexts.push_back(checkedContext(context)); });
}

API cuCtxPopCurrent_v2(Device** context) {
  return api([&] {
    if (context) *context = top();
    checkedContext(top());
    contexts.pop_back();
  });
}

API cuCtxSetCurrent(Device* context) {
  return api([&] {
    if (context) checkedContext(context);
    if (top()) contexts.pop_back();
    if (context) contexts.push_back(context);
  });
}

API cuCtxGetCurrent(Device** context) {
  return api([&] { setOutput(context, top()); });
}

API cuCtxGetDevice(int* device) {
  return api([&] { setOutput(device, checkedContext(top())->ordinal); });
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
    require(checkedContext(peer) != &device && device.canAccess(*peer), PEER_ACCESS_UNSUPPORTED);
    require(!(peer->accessibleBy & device.bit()), PEER_ACCESS_ALREADY_ENABLED);
    peer->accessibleBy |= device.bit();
  });
}

}  // namespace emulator
