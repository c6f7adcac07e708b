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

struct Probe {
  u64* target;
  u64 word;
};

// Writes to memory that a peer has shared, which then looks whether the word has arrived.
KERNEL probe(const __grid_constant__ Probe probe) {
  *probe.target = probe.word;
  __threadfence_system();
}
