// The encoding of a program, as Program.java writes it, and the work item that says what to run it
// on.
#pragma once
#include "device_comm.cuh"

// Describes where the bytes of each block are. ChunkLayout.java explains the fields.
struct ChunkLayout {
  u64 rowStride, blockBytes, lastBlockBytes, lastRow, partBytes, length, chunkBytes, chunks;
};

// A work item: a program and the call that it runs on. KernelWork.java writes it.
struct KernelWork {
  KernelCallArgs call;
  ChunkLayout layout;
  u64 expectedSignature;  // the signature that arriving messages must carry
  u64 handle;             // how peers find the input, if the program exposes it
  const u32* program;
  u32 programWords;
  u32 firstEndpoint;  // added to the program's endpoint numbers
  u32 queueIndex;
  u32 threadBlocks;
  u32 callBlocks;  // how many blocks share the call: those of all its work items
  u32 next;        // the item that these blocks run afterwards, or 0
  u32 singleStep;  // where the one step to run starts, for one chunk batch; 0 for all steps
  u32 chunkBatch;
};
static_assert(sizeof(KernelWork) == WORK_BYTES, "Java has another size for a work item");

// The two words with which a program starts.
struct Preamble {
  u32 drain;  // where the step starts that waits for readers of the input, or 0
  u32 scratchBlocks;
};

struct FifoAccess {
  u32 endpointAndRole;
  u32 argument;  // pieces in the message or, for zero-copy, the block of the input

  u32 end() const { return endpointAndRole >> 2; }
  int role() const { return endpointAndRole & 3; }
};

// A source or target: a block of an area, or a piece of the message in a FIFO.
struct Operand {
  u32 word;

  u32 area() const { return word & 3; }
  u32 fifo() const { return word >> 2 & 63; }
  u32 index() const { return word >> 8; }
};

// One reduce-copy operation. It is followed by its source operands, and then its target operands.
struct ReduceCopy {
  u32 mode;
  u32 block;  // the block whose length it has
  u32 sources;
  u32 targets;

  const Operand* operands() const { return (const Operand*)(this + 1); }
  const ReduceCopy* next() const { return (const ReduceCopy*)(operands() + sources + targets); }
};

// One step of a program. It is followed by its FIFO accesses, and then its operations.
struct ProgramStep {
  u32 words;
  u32 isOnce;  // whether it only runs for the last chunk
  u32 fifoCount;
  u32 operationCount;

  const FifoAccess* fifos() const { return (const FifoAccess*)(this + 1); }
  const ReduceCopy* operations() const { return (const ReduceCopy*)(fifos() + fifoCount); }

  // Which of a batch's chunks it runs for: from this one to the batch's end.
  u64 firstChunk(const ChunkLayout& layout, u64 chunkBatch) const {
    return isOnce ? layout.chunks - 1 : chunkBatch * CHUNKS_PER_BATCH;
  }
};

u64 endOfBatch(const ChunkLayout& layout, u64 chunkBatch) {
  return min((chunkBatch + 1) * CHUNKS_PER_BATCH, layout.chunks);
}
