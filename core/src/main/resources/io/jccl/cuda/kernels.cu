// All of jccl's kernels are one module, loaded before any of them runs. Loading another later would
// wait for kernels that may be waiting for us. So types and ops are chosen at run time.
#include "direct.cuh"
#include "relay.cuh"

// Writes to memory that a peer has shared, which then looks whether the word has arrived.
KERNEL probe(u64* target, u64 word) {
  *target = word;
  __threadfence_system();
}
