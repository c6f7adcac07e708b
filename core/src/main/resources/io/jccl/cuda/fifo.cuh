// Messages in order from one rank to another, through SLOTS slots in the receiver's memory. They
// are numbered from 1, and all workers of a job share each: the last to be done with it passes it
// on. The other end is a kernel, or the host's proxy for a rank of another machine (Pump.java).
#pragma once
#include "board.cuh"

struct alignas(64) Header {
  u64 number;  // written last, after a fence
  u64 signature;
  u64 count;
  u64 factor;
  u64 bytes;
  u64 loan;  // where the data lies, if not in the slot: an entry of End::loans, and an offset
};

// Lets a stream wait without a kernel. Its owner's doze kernel writes `wanted` and lowers `rung`.
// The other end raises it once it has got that far, and so does the host after a failure.
struct Bell {
  u64 wanted;
  u64 rung;
};

// What a rank polls, of the two FIFOs that it shares with a peer. Box.java has the same layout.
struct alignas(BOX_BYTES) Box {
  Header headers[SLOTS];  // written by the peer
  u64 released;           // written by the peer: how many of our messages it is done with
  u64 revoked;            // written by the peer: it has given up, and takes back what it has lent
  Bell arrival;
  Bell room;
  u32 readers;  // how many of our workers are reading what the peer has lent
};

// One end of a FIFO, in the memory of its rank's GPU.
struct alignas(64) End {
  // Written once, by Premises.java.
  volatile Box* near;
  volatile Box* far;
  char* slots;
  u64 slotBytes;
  const volatile u64* loans;  // where this process has the memory that the peer lends; may be null
  volatile Box* ownBells;     // in host memory, if this rank sleeps
  volatile Box* farBells;     // null unless the peer does
  int peer;
  u16 isFar;    // whether fences must reach beyond this GPU
  u16 mirrors;  // whether `near` is in host memory

  // Written by this rank's kernels.
  volatile u64 passed;
  u32 arrivals[SLOTS];
  volatile u64 reached[MAX_WORKERS];  // of a worker that has sat out some jobs, less than passed

  // Reads of one word of host memory take turns, at over a microsecond each. So only the first
  // worker reads a box there, and tells the others here.
  volatile Header mirror[SLOTS];
};
static_assert(sizeof(End) == END_BYTES, "the host lays ends out differently");

// One worker's use of an end for one message. A single thread holds it.
class Port {
 public:
  u64 factor;  // the sender's

  Port() = default;
  Port(End* end, int role, u32 worker)
      : factor(0),
        end(end),
        near(end->near),
        far(end->far),
        role(role),
        worker(worker),
        number(max(end->passed, end->reached[worker]) + 1),
        slot(end->slots + number % SLOTS * end->slotBytes),
        isFar(end->isFar),
        isMirrored(end->mirrors),
        farBells(end->farBells),
        isBorrowing(false),
        peer(end->peer) {}

  bool receives() const { return role == ROLE_IN; }

  // Whether this message, and so many after it, can be taken up.
  bool isReady(u32 further = 0) const {
    volatile Header& own = near->headers[(number + further) % SLOTS];
    volatile u64* count = receives() ? &own.number : &near->released;
    if (isTold()) count = &end->mirror[receives() ? number % SLOTS : 0].number;
    return i64(acquire(count, isFar && !isTold())) >= i64(wanted(further));
  }

  // Follows the wait: passes on what has been read in host memory.
  void tellOthers(u64 signature, u64 count) const {
    if (!isMirrored || worker != 0) return;
    volatile Header& copy = end->mirror[receives() ? number % SLOTS : 0];
    copy.signature = signature;
    copy.count = count;
    copy.factor = factor;
    release(false);
    if (i64(copy.number) < i64(wanted(0))) copy.number = wanted(0);
  }

  // Has the bell rung when isReady(further) holds, which this returns.
  bool arm(u32 further, bool ringsAtOnce) const {
    volatile Bell& bell = receives() ? end->ownBells->arrival : end->ownBells->room;
    bell.rung = 0;
    bell.wanted = wanted(further);
    __threadfence_system();
    bool ready = ringsAtOnce || isReady(further);
    if (ready) bell.rung = 1;
    return ready;
  }

  void fence() const { fenceFor(isFar); }

  volatile Header& header() const {
    return (!receives() ? far->headers : isTold() ? end->mirror : near->headers)[number % SLOTS];
  }

  // Follows the header to lent memory. False if its owner has taken that back.
  bool borrow(u64 loan) {
    isBorrowing = true;
    atomicAdd((u32*)&near->readers, 1u);
    fence();
    u64 entry = loan >> LOAN_SHIFT;
    slot = (char*)((entry == 0 ? 0 : end->loans[entry]) + (loan - (entry << LOAN_SHIFT)));
    return !near->revoked;
  }

  // Follows this worker's last use of the message's data, well or not.
  void letGo(u32 workers) const {
    release(isFar && (workers == 1 || isBorrowing));  // else the last worker's fence reaches that far
    if (isBorrowing) atomicAdd((u32*)&near->readers, ~0u);
  }

  // Follows letGo. The last worker hands the message to its receiver, or the slot to its sender.
  void pass(u32 workers) const {
    if (role == ROLE_DRAIN) return;
    end->reached[worker] = number;
    if (workers > 1) {
      if (atomicInc(&end->arrivals[number % SLOTS], workers - 1) != workers - 1) return;
      release(isFar);
    }
    end->passed = number;
    (receives() ? far->released : header().number) = number;
    if (farBells != nullptr) {
      __threadfence_system();
      volatile Bell& bell = receives() ? farBells->room : farBells->arrival;
      if (i64(bell.wanted) <= i64(number)) bell.rung = 1;
    }
  }

  // Either the peer's workers see this, or hasReaders sees them.
  void revoke() const {
    far->revoked = 1;
    fence();
  }

  bool hasReaders() const { return far->readers != 0; }

  char* data() const { return slot; }

  int peerRank() const { return peer; }

 private:
  End* end;
  volatile Box* near;
  volatile Box* far;
  int role;
  u32 worker;
  u64 number;
  char* slot;
  bool isFar;
  bool isMirrored;
  volatile Box* farBells;
  bool isBorrowing;
  int peer;

  bool isTold() const { return isMirrored && worker != 0; }

  // The message that must have arrived, or have been released. It may be below 1.
  u64 wanted(u32 further) const {
    return receives() ? number + further : role == ROLE_DRAIN ? number - 1 : number + further - SLOTS;
  }
};
