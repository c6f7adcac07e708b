// The encoding of a program, as Program.java writes it, and the launch that says what to run it on.
#pragma once
#include "fifo.cuh"

// Describes where the bytes of each block are. ChunkLayout.java explains the fields.
struct ChunkLayout {
  u64 blockBytes;
  u32 chunkBytes, chunks, batch;
};

// Says in which iterations a FIFO access or an operation runs. Timing.java explains it.
struct Timing {
  u32 word;

  // Returns the chunk that is due at some index of an iteration's batch, or -1 if none is.
  int chunkAt(const ChunkLayout& layout, u32 iteration, u32 index) const {
    const int chunk = (iteration - (word >> 2)) * layout.batch + index;
    const int last = layout.chunks - 1;
    const int earliest = word % 4 == CHUNKS_LAST ? last : 0;
    const int latest = word % 4 == CHUNKS_FIRST ? 0 : last;
    return chunk >= earliest && chunk <= latest ? chunk : -1;
  }
};

struct FifoAccess {
  u32 endpoint;  // odd if it sends
  u32 pieces;    // in the message
  Timing timing;
};

// A source or target: a part of a buffer, a block of scratch memory, or a piece of a message.
struct Operand {
  u32 word;

  u32 area() const { return word & 3; }
  bool isUnscaled() const { return word & 4; }
  u32 fifo() const { return word >> 3 & 63; }
  u32 index() const { return word >> 9; }
};

// One reduce-copy operation. It is followed by its source operands, and then its target operands.
struct ReduceCopy {
  u8 mode;
  u8 channel;
  u8 sources;
  u8 targets;
  u32 block;  // of the buffers, or of their parts
  Timing timing;

  const Operand* operands() const { return (const Operand*)(this + 1); }
  u32 cost() const { return SOURCE_COST * sources + targets; }
};

// One step of a program. It is followed by the timings that occur in it, its FIFO accesses, and
// then its operations.
struct ProgramStep {
  u32 words;
  u32 timingCount;
  u32 fifoCount;
  u32 cost;  // of all operations

  const Timing* timings() const { return (const Timing*)(this + 1); }
  const FifoAccess* fifos() const { return (const FifoAccess*)(timings() + timingCount); }
  const ReduceCopy* operations() const { return (const ReduceCopy*)(fifos() + fifoCount); }
};

struct ProgramLaunch {
  DeviceComm* comm;
  CallInfo call;
  Operands operands;
  ChunkLayout layout;
  u64 unitFactor;  // the factor that leaves a number unchanged
  const u32* program;
  u32 programWords;
  u32 firstIteration;
  u32 endIteration;
  u32 scratchBlocks;  // for each chunk of a batch
  u32 channels;
  u32 messages;  // with packets: how many a chunk takes on each FIFO, 1 or SLOTS

  // Returns the address of an operand in the user's buffers, at the start of its block.
  char* inBuffers(Operand operand, const ReduceCopy& operation) const {
    char* buffer = operand.area() == AREA_INPUT ? (char*)operands.buffers.send : operands.buffers.recv;
    return buffer + operand.index() * call.bytes + operation.block * layout.blockBytes;
  }

  // Returns the length of an operation's block, which is negative past the buffer's end.
  i64 lengthOf(const ReduceCopy& operation) const {
    return min(i64(layout.blockBytes), i64(call.bytes - operation.block * layout.blockBytes));
  }

  Arithmetic arithmeticOf(u32 mode) const {
    const Arithmetic& all = operands.arithmetic;
    const bool skipsFactors = all.op == OP_PRE_MUL_SUM && !(mode & MODE_SCALES);
    return {all.type, skipsFactors ? OP_SUM : all.op,
            mode & MODE_DIVIDES ? all.divisor : 0};
  }
};

// One thread refreshes the packets of a message's slot, from the first that the message leaves
// unused. See packet.cuh.
__noinline__ void refreshSlot(const FifoConfig* config, u64 number, int used) {
  volatile Packet* slot = config->packets + u32(number) % SLOTS * config->slotPackets;
  for (u32 i = max(used, 0); i < config->slotPackets; i++) storePacket(slot + i, 0, number - 1);
  __threadfence_system();
}
