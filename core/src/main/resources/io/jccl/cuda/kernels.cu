// All of jccl's kernels are one module, loaded before any of them runs. Loading another later would
// wait for kernels that may be waiting for us. So types and ops are chosen at run time.
#include "direct.cuh"
#include "relay.cuh"

struct Shelving {
  u32* target;
  const u32* source;
  u64 words;
};

// Brings a program from host memory. A copy engine might have to wait for another rank's stream.
KERNEL shelve(const __grid_constant__ Shelving copy) {
  loadWords(copy.target, copy.source, copy.words);
}

struct Guard {
  volatile Status* status;
  const volatile u64* abort;
  u64 ticket;
  volatile u64* hasEnded;
};

// Holds a stream in place of a call that ran elsewhere, or never ran, unless that has succeeded.
KERNEL guard(const __grid_constant__ Guard guard) {
  bool hasFinished = guard.status->finished >= guard.ticket;
  u64 failed = guard.status->failed;
  if (!hasFinished || (failed != 0 && failed <= guard.ticket)) holdStream(guard.status, guard.abort);
  *guard.hasEnded = true;
}

struct Probe {
  u64* target;
  u64 word;
};

// Writes to memory that a peer has shared, which then looks whether the word has arrived.
KERNEL probe(const __grid_constant__ Probe probe) {
  *probe.target = probe.word;
  __threadfence_system();
}
