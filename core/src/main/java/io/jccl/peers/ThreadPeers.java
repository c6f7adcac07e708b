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
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import org.jspecify.annotations.Nullable;

/**
 * Implements {@link LocalPeers} for ranks that are threads of one process. They read each other's
 * buffers directly through the buffers' segments.
 */
public final class ThreadPeers implements LocalPeers {
  /** The state that all the ranks share. Its memory is freed when the last rank closes. */
  private static final class ThreadGroupState {
    final List<Integer> ranks;
    final Region memory;
    final ThreadPeers[] members;
    final RegionTable fifos = new RegionTable();
    final AtomicInteger openCount;

    ThreadGroupState(List<Integer> ranks, int threads, long stateBytes) {
      this.ranks = ranks;
      memory = Region.local(threads * stateBytes);
      members = new ThreadPeers[ranks.size()];
      openCount = new AtomicInteger(threads);
    }
  }

  private final ThreadGroupState group;
  private final ThreadPeers[] members;
  private final int localRank;
  private final SharedRankState sharedState;
  private final LocalMessageQueue messageQueue = new LocalMessageQueue();

  /**
   * The exposed buffers, by slot. An entry is written before the release store that publishes its
   * handle, and read after the matching acquire load.
   */
  private final @Nullable MemorySegment[] exposedSegments;

  private volatile boolean closed;

  private ThreadPeers(ThreadGroupState group, int localRank, long stateBytes) {
    this.group = group;
    this.members = group.members;
    this.localRank = localRank;
    sharedState =
        new SharedRankState(group.memory.address() + localRank * stateBytes, rankAt(localRank));
    exposedSegments = new MemorySegment[LocalPeers.exposureSlotCount(members.length)];
  }

  /** Creates an instance for each of the ranks. */
  public static List<LocalPeers> create(List<Integer> ranks, long workspaceBytes) {
    long stateBytes = SharedRankState.bytes(workspaceBytes);
    ThreadGroupState group = new ThreadGroupState(ranks, ranks.size(), stateBytes);
    List<LocalPeers> views = new ArrayList<>();
    for (int localRank = 0; localRank < ranks.size(); localRank++) {
      group.members[localRank] = new ThreadPeers(group, localRank, stateBytes);
      views.add(group.members[localRank]);
    }
    return views;
  }

  /** Creates the first of the ranks, and makes it stand in for all the others. */
  public static LocalPeers loopback(List<Integer> ranks, long workspaceBytes) {
    long stateBytes = SharedRankState.bytes(workspaceBytes);
    ThreadGroupState group = new ThreadGroupState(ranks, 1, stateBytes);
    Arrays.fill(group.members, new ThreadPeers(group, 0, stateBytes));
    return group.members[0];
  }

  @Override
  public int localRank() {
    return localRank;
  }

  @Override
  public int size() {
    return members.length;
  }

  @Override
  public int rankAt(int localRank) {
    return group.ranks.get(localRank);
  }

  @Override
  public SharedRankState sharedState(int localRank) {
    return members[localRank].sharedState;
  }

  @Override
  public PeerState peerState(int localRank) {
    return members[localRank].closed ? PeerState.CLOSED : PeerState.ALIVE;
  }

  @Override
  public long pid(int localRank) {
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
    return Region.local(bytes).allowRdmaWrites();
  }

  @Override
  public long expose(HostBuffer buffer, int slot) {
    if (buffer.isConfined()) {
      return NO_HANDLE;
    }
    exposedSegments[slot] = buffer.memory();
    return slot + 1L;
  }

  @Override
  public long offsetOf(HostBuffer exposed) {
    return 0;
  }

  @Override
  public @Nullable MemorySegment map(int peer, long handle) {
    return members[peer].exposedSegments[(int) handle - 1];
  }

  @Override
  public void release(int slot) {
    exposedSegments[slot] = null;
  }

  @Override
  public long allocateFifo(int peer, int tag, long bytes) {
    Region region = Region.local(bytes);
    group.fifos.put(fifoKey(localRank, peer, tag), region);
    return region.address();
  }

  @Override
  public long findFifo(int peer, int tag) {
    Region region = group.fifos.get(fifoKey(peer, localRank, tag));
    return region == null ? 0 : region.address();
  }

  private static long fifoKey(long from, long to, long tag) {
    return (tag * MAX_RANKS + from) * MAX_RANKS + to;
  }

  @Override
  public void send(int localRank, LocalMessage message) {
    members[localRank].messageQueue.deliver(this.localRank, message.copy());
    WakeupSignal.fence();
    members[localRank].sharedState.wakeup().signal();
  }

  @Override
  public void setReceiver(LocalMessage.LocalMessageReceiver receiver) {
    messageQueue.setReceiver(receiver);
  }

  @Override
  public void close() {
    messageQueue.close();
    closed = true;
    WakeupSignal.fence();
    for (ThreadPeers member : members) {
      member.sharedState.wakeup().signal();
    }
    if (group.openCount.decrementAndGet() == 0) {
      group.fifos.removeAll().forEach(Region::close);
      group.memory.close();
    }
  }

  @Override
  public String toString() {
    return "threads of one process";
  }
}
