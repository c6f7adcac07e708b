// Stream memory operations: a stream waits for a word, or writes one.
#include "backoff.h"
#include "region.h"
#include "stream.h"

namespace emulator {

// CUstreamBatchMemOpParams.
struct WordOperation {
  enum Type { WAIT_32 = 1, WRITE_32 = 2, WAIT_64 = 4, WRITE_64 = 5, BARRIER = 6 };

  int type;
  Address address;
  uint64_t value;
  unsigned flags;
  uint64_t unused[2] = {};
};
static_assert(sizeof(WordOperation) == 48);

namespace {

constexpr unsigned MAX_BATCH = 255;
constexpr unsigned FLUSH = 1 << 30;

enum Comparison { GEQ, EQ, AND, NOR };

template <class Word>
bool holds(Word word, unsigned comparison, Word value) {
  switch (comparison) {
    case GEQ: return std::make_signed_t<Word>(word - value) >= 0;
    case EQ: return word == value;
    case AND: return (word & value) != 0;
    default: return Word(~(word | value)) != 0;
  }
}

template <class Word>
std::atomic_ref<Word> wordAt(Address address, const Device& device) {
  require(uintptr_t(address) % sizeof(Word) == 0 && isUsable(address, sizeof(Word)));
  require(regionAt(address)->isAccessibleBy(device));
  return std::atomic_ref(*reinterpret_cast<Word*>(address));
}

template <class Word>
Work waitWork(const WordOperation& wait, const Device& device) {
  require(!(wait.flags & FLUSH), NOT_SUPPORTED);
  require(wait.flags <= NOR);
  return [word = wordAt<Word>(wait.address, device), wait, &device] {
    Backoff backoff;
    while (!holds<Word>(word, wait.flags, wait.value) && device.fault == SUCCESS) backoff.pause();
  };
}

template <class Word>
Work writeWork(const WordOperation& write, const Device& device) {
  return [word = wordAt<Word>(write.address, device), value = write.value] { word = value; };
}

Work workOf(const WordOperation& operation, const Device& device) {
  switch (operation.type) {
    case WordOperation::WAIT_32: return waitWork<uint32_t>(operation, device);
    case WordOperation::WAIT_64: return waitWork<uint64_t>(operation, device);
    case WordOperation::WRITE_32: return writeWork<uint32_t>(operation, device);
    case WordOperation::WRITE_64: return writeWork<uint64_t>(operation, device);
    case WordOperation::BARRIER: return [] {};
  }
  throw INVALID_VALUE;
}

}  // namespace

API cuStreamBatchMemOp_v2(Stream* handle, unsigned count, const WordOperation* operations,
                          unsigned flags) {
  return api([&] {
    auto stream = streamOf(handle);
    require(operations && count <= MAX_BATCH && flags == 0);
    std::vector<Work> batch;
    for (unsigned i = 0; i < count; i++) batch.push_back(workOf(operations[i], stream->device));
    stream->enqueue([batch, &device = stream->device] {
      for (const Work& work : batch) {
        if (device.fault == SUCCESS) work();
      }
    });
  });
}

static Result single(Stream* stream, const WordOperation& operation) {
  return cuStreamBatchMemOp_v2(stream, 1, &operation, 0);
}

API cuStreamWaitValue32_v2(Stream* stream, Address address, uint32_t value, unsigned flags) {
  return single(stream, {WordOperation::WAIT_32, address, value, flags});
}

API cuStreamWaitValue64_v2(Stream* stream, Address address, uint64_t value, unsigned flags) {
  return single(stream, {WordOperation::WAIT_64, address, value, flags});
}

API cuStreamWriteValue32_v2(Stream* stream, Address address, uint32_t value, unsigned flags) {
  return single(stream, {WordOperation::WRITE_32, address, value, flags});
}

API cuStreamWriteValue64_v2(Stream* stream, Address address, uint64_t value, unsigned flags) {
  return single(stream, {WordOperation::WRITE_64, address, value, flags});
}

}  // namespace emulator
