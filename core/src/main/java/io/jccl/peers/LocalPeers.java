package io.jccl.peers;

import io.jccl.JcclException;
import io.jccl.memory.HostBuffer;
import io.jccl.memory.Region;
import io.jccl.peers.state.SharedRankState;
import java.lang.foreign.MemorySegment;
import org.jspecify.annotations.Nullable;

/**
 * One rank's view of the ranks whose memory it can reach: threads of its process, or processes of
 * its machine. The algorithms above know nothing of which it is. Ranks go by their seat here: see
 * {@link RankLayout}.
 */
public interface LocalPeers extends AutoCloseable {
  /** The most ranks of one machine: each reads a line of every other in every round. */
  int MOST_RANKS = 1024;

  /** What {@link #lend} returns for memory that peers cannot reach. */
  long NO_TICKET = 0;

  /** Whether a rank is still there. */
  enum Presence {
    HERE,
    CLOSED,
    DEAD
  }

  /** This rank's own. */
  int seat();

  int size();

  /** The number in the communicator of the rank at a seat. */
  int rankAt(int seat);

  /** A rank's board, which stays readable after that rank has gone. */
  SharedRankState sharedState(int seat);

  /** All that a rank shared before it went can be found by the time this reports it gone. */
  Presence presence(int seat);

  /** The id of a rank's process, as this one sees it. */
  long pid(int seat);

  /** How they reach each other, by the name of what NCCL has in its place. */
  String transport();

  /** What has broken this rank's own contact with its peers, if anything has. */
  @Nullable JcclException fault();

  /** Memory for a user's buffer, which {@link #lend} will accept. */
  Region allocate(long bytes);

  /**
   * Lets peers read a buffer where it lies, until {@link #reclaim}.
   *
   * @param hook which of this rank's loans it is: see {@link #hooks}
   * @return a ticket to hand to the peers, or {@link #NO_TICKET}
   */
  long lend(HostBuffer buffer, int hook);

  /** Where a lent buffer starts within the segment that its ticket gives. */
  long offsetOf(HostBuffer lent);

  /** The memory for which a peer gave out a ticket; null if it has not arrived yet. */
  @Nullable MemorySegment borrow(int peer, long ticket);

  /** Forgets a loan, so that it keeps no buffer from the garbage collector. */
  void reclaim(int hook);

  /** How many loans a rank can have out: the first two are for collectives. */
  static int hooks(int size) {
    return hook(size, 0);
  }

  /** The hook for a transfer to a peer, on lane 0 or 1. */
  static int hook(int peer, int lane) {
    return 2 + 2 * peer + lane;
  }

  /** The address of new memory, which {@code peer} finds under {@code lane} until it closes. */
  long openChannel(int peer, int lane, long bytes);

  /** The address of the memory that a peer opened for this rank; 0 if it has not arrived yet. */
  long findChannel(int peer, int lane);

  /**
   * Hands a copy of a parcel to a rank, which may be this one, and rings its bell. Any thread may,
   * and it never waits. Parcels to one rank arrive in order, unless it has gone.
   */
  void send(int seat, LocalMessage message);

  /** Has all parcels go there, one at a time: those so far at once, later ones on any thread. */
  void receiveParcels(LocalMessage.Receiver receiver);

  /** Says goodbye and lets go of all memory. Waits a second at most, for a peer that is stopped. */
  @Override
  void close();
}
