#include "stream.h"

namespace emulator {
namespace {

constexpr uintptr_t LEGACY_HANDLE = 1;
constexpr uintptr_t PER_THREAD_HANDLE = 2;

// Roughly the number of launches that a real stream accepts before the next one blocks.
constexpr size_t QUEUE_LENGTH = 1024;

// A stream's queue, which outlives the stream until its work is done.
struct TrackedQueue {
  Device* device;
  Stream::Kind kind;
  std::weak_ptr<Queue> queue;
};

using DefaultStreams = std::map<Device*, std::shared_ptr<Stream>>;

Handles<Stream> streams;
std::vector<TrackedQueue>& queues = *new std::vector<TrackedQueue>();
DefaultStreams& legacyStreams = *new DefaultStreams();
thread_local DefaultStreams perThreadStreams;
unsigned long long lastId;

std::shared_ptr<Stream> defaultStream(DefaultStreams& all, Stream::Kind kind) {
  Device& device = currentDevice();
  if (!all[&device]) all[&device] = std::make_shared<Stream>(device, kind);
  return all[&device];
}

std::vector<Marker> endsOf(Device& device, std::initializer_list<Stream::Kind> kinds) {
  std::vector<Marker> ends;
  for (const TrackedQueue& tracked : queues) {
    for (Stream::Kind kind : kinds) {
      if (tracked.device != &device || tracked.kind != kind) continue;
      if (auto queue = tracked.queue.lock()) ends.push_back(queue->end());
    }
  }
  return ends;
}

// Returns a stream, or throws if the host may not query it now.
std::shared_ptr<Stream> observable(Stream* handle) {
  auto stream = uncapturedStreamOf(handle);
  stream->next();
  refuseUnsafeCall();
  return stream;
}

}  // namespace

Stream::Stream(Device& device, Kind kind) : device(device), kind(kind), id(++lastId) {
  std::erase_if(queues, [](const TrackedQueue& tracked) { return tracked.queue.expired(); });
  queues.push_back({&device, kind, queue});
}

Queue& Stream::next() {
  if (kind == NON_BLOCKING) return *queue;
  if (auto blocking = kind == LEGACY ? blockingCaptureOn(device) : nullptr) {
    blocking->invalidate(STREAM_CAPTURE_IMPLICIT);
  }
  for (const Marker& end : endsOf(device, {kind == LEGACY ? BLOCKING : LEGACY})) queue->follow(end);
  return *queue;
}

void Stream::apply(Action action, Node::Type type) {
  if (capture) return capture->record(branch, std::move(action), type);
  action(next());
}

void Stream::enqueue(Work work) {
  apply([&device = device, work = std::move(work)](Queue& target) {
    target.push([&device, work] {
      if (device.fault == SUCCESS) work();
    });
  });
  Marker hasRoom = queue->end(QUEUE_LENGTH);
  if (capture || hasRoom.isReached()) return;
  Unlocked unlocked;
  hasRoom.await();
}

void Stream::finish() {
  Marker end = queue->end();
  Unlocked unlocked;
  end.await();
  device.check();
}

Stream* addStream(std::shared_ptr<Stream> stream) { return streams.add(std::move(stream)); }

std::shared_ptr<Stream> streamOf(Stream* handle) {
  if (uintptr_t(handle) <= LEGACY_HANDLE) return defaultStream(legacyStreams, Stream::LEGACY);
  if (uintptr_t(handle) == PER_THREAD_HANDLE) {
    return defaultStream(perThreadStreams, Stream::BLOCKING);
  }
  auto stream = streams.get(handle);
  stream->device.check();
  return stream;
}

std::shared_ptr<Stream> uncapturedStreamOf(Stream* handle) {
  auto stream = streamOf(handle);
  if (stream->capture) stream->capture->invalidate(STREAM_CAPTURE_UNSUPPORTED);
  return stream;
}

void awaitIdle(Device& device) {
  auto ends = endsOf(device, {Stream::BLOCKING, Stream::NON_BLOCKING, Stream::LEGACY});
  Unlocked unlocked;
  for (const Marker& end : ends) end.await();
}

API cuStreamCreate(Stream** out, unsigned flags) {
  return api([&] {
    require(flags <= Stream::NON_BLOCKING);
    Device& device = currentDevice();
    if (++device.streamCount > device.streamTableSize) {
      device.streamTableSize = device.streamCount;
      awaitIdle(device);
    }
    setOutput(out, streams.add(std::make_shared<Stream>(device, Stream::Kind(flags))));
  });
}

API cuStreamCreateWithPriority(Stream** out, unsigned flags, int) {
  return cuStreamCreate(out, flags);
}

API cuStreamDestroy_v2(Stream* handle) {
  return api([&] {
    auto stream = streams.get(handle);
    if (auto capture = stream->capture; capture && stream->branch == 0) capture->end();
    if (!stream->greenContext) stream->device.streamCount--;
    streams.remove(handle);
  });
}

// A green context is not the primary context, and cannot be made current here.
API cuStreamGetCtx(Stream* handle, void** context) {
  return api([&] {
    auto stream = streamOf(handle);
    setOutput(context, &stream->device);
    if (stream->greenContext) *context = stream->greenContext;
  });
}

API cuStreamGetCtx_v2(Stream* handle, Device** context, GreenContext** greenContext) {
  return api([&] {
    auto stream = streamOf(handle);
    setOutput(context, &stream->device);
    setOutput(greenContext, stream->greenContext);
  });
}

API cuStreamGetId(Stream* handle, unsigned long long* id) {
  return api([&] { setOutput(id, uncapturedStreamOf(handle)->id); });
}

API cuStreamQuery(Stream* handle) {
  return api([&] { require(observable(handle)->next().end().isReached(), NOT_READY); });
}

API cuStreamSynchronize(Stream* handle) {
  return api([&] { observable(handle)->finish(); });
}

API cuLaunchHostFunc(Stream* handle, void (*function)(void*), void* data) {
  return api([&] {
    require(function);
    streamOf(handle)->enqueue([=] {
      inCallback = true;
      function(data);
    });
  });
}

}  // namespace emulator
