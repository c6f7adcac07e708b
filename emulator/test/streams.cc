#include <unistd.h>

#include <atomic>

#include "harness.h"

enum Comparison { GEQ, EQ, AND, NOR };
enum CaptureMode { GLOBAL, THREAD_LOCAL, RELAXED };

static void count(std::atomic<int>* counter) { ++*counter; }

static void follow(Handle stream, Handle other) {
  Handle event = OUTPUT_OF(Handle, cuEventCreate, 2);
  CALL(cuEventRecord, event, other);
  CALL(cuStreamWaitEvent, stream, event, 0);
  CALL(cuEventDestroy_v2, event);
}

static void staysBusy(Handle stream) {
  usleep(10'000);
  FAILS(NOT_READY, cuStreamQuery, stream);
}

TEST(aStreamWaitsForAWord) {
  struct Wait {
    unsigned comparison, value, blocks, frees;
  };
  unsigned* word = zeroedWords();
  Handle stream = newStream();
  for (Wait wait : {Wait{GEQ, ~0u, ~1u, 1}, {EQ, 5, 6, 5}, {AND, 4, 3, 6}, {NOR, 1, ~1u, ~2u}}) {
    *word = wait.blocks;
    CALL(cuStreamWaitValue32_v2, stream, word, wait.value, wait.comparison);
    staysBusy(stream);
    uint64_t batch[2][6] = {{2, uint64_t(word + 1), 9}, {2, uint64_t(word), wait.frees}};
    CALL(cuStreamBatchMemOp_v2, 0, 2, batch, 0);
    CALL(cuStreamSynchronize, stream);
  }
  assertEqual(word[1], 9);
}

TEST(eventsAndTheLegacyStreamOrderWork) {
  unsigned* word = zeroedWords();
  Handle perThread = Handle(2), follower = newStream(), independent = newStream();
  CALL(cuStreamWaitValue64_v2, perThread, word, 1, GEQ);
  follow(follower, nullptr);
  staysBusy(follower);
  CALL(cuStreamWriteValue64_v2, independent, word, 1, 0);
  CALL(cuStreamSynchronize, follower);
}

TEST(aGraphRunsItsBranchesTogetherAndKeepsItsObjects) {
  std::atomic<int> runs = 0, destroyed = 0;
  unsigned* word = zeroedWords();
  Handle stream = newStream(), side = newStream(), graph;
  CALL(cuStreamBeginCapture_v2, stream, GLOBAL);
  int state;
  CALL(cuStreamGetCaptureInfo_v2, stream, &state, 0, &graph, 0, 0);
  CALL(cuGraphRetainUserObject, graph,
       OUTPUT_OF(Handle, cuUserObjectCreate, &destroyed, count, 1, 1), 1, 1);
  CALL(cuStreamWaitValue32_v2, stream, word + 1, 1, EQ);
  follow(side, stream);
  CALL(cuStreamWaitValue32_v2, stream, word, 1, EQ);
  CALL(cuStreamWriteValue32_v2, side, word, 1, 0);
  CALL(cuLaunchHostFunc, side, count, &runs);
  follow(stream, side);
  CALL(cuStreamWriteValue32_v2, stream, word, 0, 0);
  CALL(cuStreamEndCapture, stream, &graph);
  Handle executable = OUTPUT_OF(Handle, cuGraphInstantiateWithFlags, graph, 0);
  CALL(cuGraphDestroy, graph);
  for (int i = 0; i < 3; i++) CALL(cuGraphLaunch, executable, side);
  CALL(cuGraphExecDestroy, executable);
  staysBusy(side);
  assertEqual(runs + destroyed, 0);
  word[1] = 1;
  CALL(cuStreamSynchronize, side);
  assertEqual(runs, 3);
  while (destroyed == 0) usleep(1000);
}

TEST(forbiddenCallsInvalidateACapture) {
  Handle stream = OUTPUT_OF(Handle, cuStreamCreate, 0), other = newStream(), graph;
  Handle outside = OUTPUT_OF(Handle, cuEventCreate, 2);
  CALL(cuEventRecord, outside, other);
  auto capturing = [&](int mode, int outcome, auto body) {
    CALL(cuStreamBeginCapture_v2, stream, mode);
    body();
    FAILS(outcome, cuStreamEndCapture, stream, &graph);
  };
  auto invalidates = [&](auto body) { capturing(GLOBAL, STREAM_CAPTURE_INVALIDATED, body); };
  invalidates([&] { FAILS(STREAM_CAPTURE_UNSUPPORTED, cuStreamSynchronize, stream); });
  invalidates([&] { FAILS(STREAM_CAPTURE_UNSUPPORTED, cuStreamQuery, other); });
  invalidates([&] { FAILS(STREAM_CAPTURE_UNSUPPORTED, cuMemAlloc_v2, &graph, 1); });
  invalidates([&] { FAILS(STREAM_CAPTURE_ISOLATION, cuStreamWaitEvent, stream, outside, 0); });
  invalidates([&] { FAILS(STREAM_CAPTURE_IMPLICIT, cuEventRecord, outside, 0); });
  capturing(RELAXED, SUCCESS, [&] { CALL(cuStreamQuery, other); });
  capturing(GLOBAL, STREAM_CAPTURE_UNJOINED, [&] {
    follow(other, stream);
    CALL(cuLaunchHostFunc, other, count, 0);
  });
  invalidates([&] {
    CALL(cuEventRecord, outside, stream);
    FAILS(CAPTURED_EVENT, cuEventQuery, outside);
  });
}
