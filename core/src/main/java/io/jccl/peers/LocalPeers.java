package io.jccl.peers;

import io.jccl.JcclException;
import io.jccl.memory.HostBuffer;
import io.jccl.memory.Region;
import io.jccl.peers.state.SharedRankState;
import java.lang.foreign.MemorySegment;
import org.jspecify.annotations.Nullable;

/**
 * Gives one rank access to the ranks that share memory with it: threads of its process, or
 * processes of its machine. The algorithms that use this interface cannot tell the two cases apart.
 * All peers here are identified by local rank, as defined in {@link RankLayout}.
 */
public interface LocalPeers extends AutoCloseable {
  /** The maximum number of local ranks. Each reads a cache line of every other in every round. */
  int MAX_RANKS = 1024;

  /** The result of {@link #expose} for memory that peers cannot access. */
  long NO_HANDLE = 0;

  /** Whether a rank is still running, has closed its communicator or has died. */
  enum PeerState {
    ALIVE,
    CLOSED,
    DEAD
  }

  /** Returns this rank's local rank. */
  int localRank();

  int size();

  /** Returns the communicator rank that corresponds to a local rank. */
  int rankAt(int localRank);

  /** Returns a rank's shared state, which stays readable after that rank has left. */
  SharedRankState sharedState(int localRank);

  /**
   * Returns whether a rank is alive, closed or dead. Everything that the rank has shared is mapped
   * before it counts as closed or dead.
   */
  PeerState peerState(int localRank);

  /**
   * Looks for a peer's death, for a rank that is waiting anyway. Its socket would only show the
   * death once Linux has freed its memory, which takes milliseconds.
   */
  default void checkLiveness() {}

  /** Returns the id of a rank's process, as this process sees it. */
  long pid(int localRank);

  /** Returns the name of the transport, in the form that NCCL logs for its equivalent. */
  String transport();

  /** Returns the error that has broken this rank's own connections to its local peers, or null. */
  @Nullable JcclException fault();

  /** Allocates memory for a user's buffer, of a kind that {@link #expose} accepts. */
  Region allocate(long bytes);

  /**
   * Exposes a buffer, so that peers can read it in place until {@link #release}.
   *
   * @param slot the exposure slot to use: see {@link #exposureSlotCount}
   * @return a handle to pass to the peers, or {@link #NO_HANDLE}
   */
  long expose(HostBuffer buffer, int slot);

  /** Returns the offset of an exposed buffer within the segment that its handle maps. */
  long offsetOf(HostBuffer exposed);

  /** Returns the memory behind a peer's handle, or null if it has not been mapped yet. */
  @Nullable MemorySegment map(int peer, long handle);

  /** Clears an exposure slot, so that the garbage collector can free its buffer. */
  void release(int slot);

  /** Returns how many buffers a rank can expose at once. Slots 0 and 1 are for collectives. */
  static int exposureSlotCount(int size) {
    return exposureSlot(size, 0);
  }

  /** Returns the exposure slot for a transfer to a peer, with tag 0 or 1. */
  static int exposureSlot(int peer, int tag) {
    return 2 + 2 * peer + tag;
  }

  /**
   * Allocates the memory of a FIFO to {@code peer}, and returns its address. The peer finds it
   * under {@code tag} until the peer closes.
   */
  long allocateFifo(int peer, int tag, long bytes);

  /**
   * Returns the address of the FIFO that a peer allocated for this rank, or 0 if not mapped yet.
   */
  long findFifo(int peer, int tag);

  /**
   * Sends a copy of a message to a local rank, which may be this one, and wakes that rank. Any
   * thread may call this, and it never blocks. Messages to one rank arrive in order, unless that
   * rank has left.
   */
  void send(int localRank, LocalMessage message);

  /**
   * Sets the receiver of all local messages. It gets one at a time: queued messages at once, and
   * later ones on any thread.
   */
  void setReceiver(LocalMessage.LocalMessageReceiver receiver);

  /** Says goodbye and releases all memory. Waits at most a second for a stopped peer. */
  @Override
  void close();
}
