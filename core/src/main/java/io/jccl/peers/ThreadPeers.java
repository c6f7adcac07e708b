package io.jccl.peers;

import io.jccl.JcclException;
import io.jccl.memory.HostBuffer;
import io.jccl.memory.Region;
import io.jccl.memory.RegionTable;
import io.jccl.os.HostInfo;
import io.jccl.peers.state.SharedRankState;
import io.jccl.wait.WakeupSignal;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import org.jspecify.annotations.Nullable;

/**
 * Implements {@link LocalPeers} for ranks that are threads of one process. They read each other's
 * buffers directly through the buffers' segments.
 */
public final class ThreadPeers implements LocalPeers {
  /** The state that all the ranks share. Its memory is freed when the last rank closes. */
  private static final class Household {
    final List<Integer> ranks;
    final Region memory;
    final ThreadPeers[] members;
    final RegionTable channels = new RegionTable();
    final AtomicInteger open;

    Household(List<Integer> ranks, long boardBytes) {
      this.ranks = ranks;
      int size = ranks.size();
      memory = Region.local(size * boardBytes);
      members = new ThreadPeers[size];
      open = new AtomicInteger(size);
    }
  }

  private final Household household;
  private final ThreadPeers[] members;
  private final int seat;
  private final SharedRankState sharedState;
  private final LocalMessageQueue messageQueue = new LocalMessageQueue();

  /**
   * The exposed buffers, by slot. An entry is written before the release store that publishes its
   * handle, and read after the matching acquire load.
   */
  private final @Nullable MemorySegment[] loans;

  private volatile boolean closed;

  private ThreadPeers(Household household, int seat, long boardBytes) {
    this.household = household;
    this.members = household.members;
    this.seat = seat;
    sharedState = new SharedRankState(household.memory.address() + seat * boardBytes, rankAt(seat));
    loans = new MemorySegment[LocalPeers.hooks(members.length)];
  }

  /** Creates an instance for each of the ranks. */
  public static List<LocalPeers> create(List<Integer> ranks, long workspaceBytes) {
    long boardBytes = SharedRankState.bytes(workspaceBytes);
    Household household = new Household(ranks, boardBytes);
    List<LocalPeers> views = new ArrayList<>();
    for (int seat = 0; seat < ranks.size(); seat++) {
      household.members[seat] = new ThreadPeers(household, seat, boardBytes);
      views.add(household.members[seat]);
    }
    return views;
  }

  @Override
  public int seat() {
    return seat;
  }

  @Override
  public int size() {
    return members.length;
  }

  @Override
  public int rankAt(int seat) {
    return household.ranks.get(seat);
  }

  @Override
  public SharedRankState sharedState(int seat) {
    return members[seat].sharedState;
  }

  @Override
  public Presence presence(int seat) {
    return members[seat].closed ? Presence.CLOSED : Presence.HERE;
  }

  @Override
  public long pid(int seat) {
    return HostInfo.PID;
  }

  @Override
  public String transport() {
    return "P2P/direct pointer";
  }

  @Override
  public @Nullable JcclException fault() {
    return null;
  }

  @Override
  public Region allocate(long bytes) {
    return Region.local(bytes).openToAdapters();
  }

  @Override
  public long lend(HostBuffer buffer, int hook) {
    if (buffer.isConfined()) {
      return NO_TICKET;
    }
    loans[hook] = buffer.memory();
    return hook + 1L;
  }

  @Override
  public long offsetOf(HostBuffer lent) {
    return 0;
  }

  @Override
  public @Nullable MemorySegment borrow(int peer, long ticket) {
    return members[peer].loans[(int) ticket - 1];
  }

  @Override
  public void reclaim(int hook) {
    loans[hook] = null;
  }

  @Override
  public long openChannel(int peer, int lane, long bytes) {
    Region region = Region.local(bytes);
    household.channels.put(channelKey(seat, peer, lane), region);
    return region.address();
  }

  @Override
  public long findChannel(int peer, int lane) {
    Region region = household.channels.get(channelKey(peer, seat, lane));
    return region == null ? 0 : region.address();
  }

  private static long channelKey(long from, long to, long lane) {
    return (lane * MOST_RANKS + from) * MOST_RANKS + to;
  }

  @Override
  public void send(int seat, LocalMessage message) {
    members[seat].messageQueue.deliver(this.seat, message.copy());
    WakeupSignal.fence();
    members[seat].sharedState.wakeup().ring();
  }

  @Override
  public void receiveParcels(LocalMessage.Receiver receiver) {
    messageQueue.forwardTo(receiver);
  }

  @Override
  public void close() {
    messageQueue.close();
    closed = true;
    WakeupSignal.fence();
    for (ThreadPeers member : members) {
      member.sharedState.wakeup().ring();
    }
    if (household.open.decrementAndGet() == 0) {
      household.channels.removeAll().forEach(Region::close);
      household.memory.close();
    }
  }

  @Override
  public String toString() {
    return "threads of one process";
  }
}
