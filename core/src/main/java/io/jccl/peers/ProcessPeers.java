package io.jccl.peers;

import static io.jccl.peers.LocalPeerConnection.SHARED_STATE_KEY;
import static java.util.Objects.requireNonNull;

import io.jccl.JcclException;
import io.jccl.memory.HostBuffer;
import io.jccl.memory.Region;
import io.jccl.memory.RegionTable;
import io.jccl.memory.SharedPool;
import io.jccl.net.FailureMessage;
import io.jccl.os.Errors;
import io.jccl.os.HostInfo;
import io.jccl.os.UnixSocket;
import io.jccl.peers.state.SharedRankState;
import io.jccl.wait.MonotonicClock;
import io.jccl.wait.Polling;
import io.jccl.wait.WakeupSignal;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.Consumer;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Implements {@link LocalPeers} for ranks that are processes of one machine. Peers can map only
 * memory that the library allocated. That memory lies in slabs, and a slab's descriptor goes to
 * every peer when one of its buffers is first exposed.
 */
public final class ProcessPeers implements LocalPeers {
  private final int localRank;
  private final List<Integer> ranks;
  private final @Nullable LocalPeerConnection[] byLocalRank;
  private final List<LocalPeerConnection> connections;
  private final SharedRankState[] sharedStates;
  private final LocalControlThread controlThread;
  private final LocalMessageQueue messageQueue = new LocalMessageQueue();

  /** The regions of this rank's shared state and outgoing FIFOs. */
  private final RegionTable ownRegions = new RegionTable();

  private final SharedPool pool = new SharedPool();

  /**
   * The slabs that have been offered to the peers, by id. Some may belong to other communicators.
   */
  private final RegionTable offered = new RegionTable();

  private final Consumer<Region> withdraw = this::withdraw;

  private ProcessPeers(
      int rank, List<Integer> ranks, Map<Integer, UnixSocket> sockets, Region stateRegion) {
    this.localRank = ranks.indexOf(rank);
    this.ranks = ranks;
    byLocalRank = new LocalPeerConnection[ranks.size()];
    sockets.forEach(
        (peer, socket) -> {
          int from = Collections.binarySearch(ranks, peer);
          byLocalRank[from] =
              new LocalPeerConnection(socket, message -> messageQueue.deliver(from, message));
        });
    connections = Arrays.stream(byLocalRank).filter(Objects::nonNull).toList();
    sharedStates = new SharedRankState[byLocalRank.length];
    sharedStates[localRank] = new SharedRankState(stateRegion.address(), rank);
    sharedStates[localRank].writePattern();
    ownRegions.put(SHARED_STATE_KEY, stateRegion);
    controlThread =
        new LocalControlThread(
            connections, sharedStates[localRank], ProcessLiveness.atEndOf(stateRegion), rank);
  }

  /** Throws once an init has waited too long for the ranks that are still missing. */
  public interface DeadlineCheck {
    void check(Supplier<List<Integer>> missing);
  }

  /** Takes ownership of the connections to the other {@code ranks}, and maps their shared state. */
  public static LocalPeers join(
      int rank,
      List<Integer> ranks,
      Supplier<Map<Integer, UnixSocket>> sockets,
      long workspaceBytes,
      long parentProgress,
      DeadlineCheck deadline) {
    Region stateRegion =
        Region.shared(SharedRankState.bytes(workspaceBytes) + ProcessLiveness.BYTES);
    ProcessPeers localPeers = null;
    try {
      localPeers = new ProcessPeers(rank, ranks, sockets.get(), stateRegion);
      localPeers.sharedState(localPeers.localRank).publishParentProgress(parentProgress);
      localPeers.exchangeSharedStates(stateRegion, deadline);
      return localPeers;
    } catch (RuntimeException e) {
      if (localPeers != null) {
        localPeers.announceInitFailure(FailureMessage.of(e, rank));
        localPeers.close();
      }
      stateRegion.close();
      throw e;
    }
  }

  /**
   * Reports a failed init in two ways. Peers that have finished init read the shared state. The
   * others may not have mapped it yet, and get a message.
   */
  private void announceInitFailure(FailureMessage failure) {
    sharedStates[localRank].markFailed(failure);
    connections.forEach(peer -> LocalPeerConnection.sendFailure(peer.socket(), failure));
  }

  private void exchangeSharedStates(Region stateRegion, DeadlineCheck deadline) {
    controlThread.start();
    connections.forEach(peer -> peer.offer(SHARED_STATE_KEY, stateRegion));
    for (int other = 0; other < size(); other++) {
      if (other != localRank) {
        sharedStates[other] = awaitSharedState(other, deadline);
      }
    }
  }

  private SharedRankState awaitSharedState(int other, DeadlineCheck deadline) {
    for (long start = MonotonicClock.nanoTime(); ; Polling.pause(start)) {
      Region region = connectionTo(other).find(SHARED_STATE_KEY);
      if (region != null) {
        SharedRankState sharedState = new SharedRankState(region.address(), rankAt(other));
        if (!sharedState.hasPattern()) {
          throw Errors.system(
              "the memory shared by rank " + rankAt(other) + " lacks its test pattern");
        }
        return sharedState;
      }
      checkDepartedPeers();
      JcclException fault = fault();
      if (fault != null) {
        throw fault;
      }
      deadline.check(this::missing);
    }
  }

  /**
   * Throws if any rank has left without offering its shared state. That rank may have reported why
   * the awaited one is silent.
   */
  private void checkDepartedPeers() {
    for (int other = 0; other < size(); other++) {
      // Read the peer's state first: a rank may offer its shared state and only then leave.
      if (peerState(other) != PeerState.ALIVE
          && connectionTo(other).find(SHARED_STATE_KEY) == null) {
        throw connectionTo(other).leftDuringInit(rankAt(other), missing());
      }
    }
  }

  private List<Integer> missing() {
    return IntStream.range(0, size())
        .filter(other -> other != localRank && connectionTo(other).find(SHARED_STATE_KEY) == null)
        .mapToObj(ranks::get)
        .toList();
  }

  @Override
  public int localRank() {
    return localRank;
  }

  @Override
  public int size() {
    return sharedStates.length;
  }

  @Override
  public int rankAt(int localRank) {
    return ranks.get(localRank);
  }

  @Override
  public SharedRankState sharedState(int localRank) {
    return sharedStates[localRank];
  }

  @Override
  public PeerState peerState(int localRank) {
    return localRank == this.localRank ? PeerState.ALIVE : connectionTo(localRank).peerState();
  }

  @Override
  public void checkLiveness() {
    for (int i = 0; i < connections.size(); i++) {
      connections.get(i).checkLock();
    }
  }

  @Override
  public long pid(int localRank) {
    return localRank == this.localRank ? HostInfo.PID : connectionTo(localRank).pid();
  }

  @Override
  public String transport() {
    return "SHM/direct";
  }

  @Override
  public @Nullable JcclException fault() {
    return controlThread.fault();
  }

  @Override
  public Region allocate(long bytes) {
    return bytes == 0 ? Region.local(0) : pool.allocate(bytes).allowRdmaWrites();
  }

  @Override
  public long expose(HostBuffer buffer, int slot) {
    Region region = slabOf(buffer);
    if (region == null) {
      return NO_HANDLE;
    }
    if (offered.get(region.id()) == null) {
      offered.put(region.id(), region);
      region.subscribe(withdraw);
      connections.forEach(peer -> peer.offer(region.id(), region));
    }
    return region.id();
  }

  private static @Nullable Region slabOf(HostBuffer buffer) {
    return buffer.allocation() instanceof Region region ? region.parent() : null;
  }

  private void withdraw(Region region) {
    if (offered.remove(region.id()) != null) {
      connections.forEach(peer -> peer.withdraw(region.id()));
    }
  }

  @Override
  public long offsetOf(HostBuffer exposed) {
    return exposed.start() - requireNonNull(slabOf(exposed)).address();
  }

  @Override
  public @Nullable MemorySegment map(int peer, long handle) {
    Region region = peer == localRank ? offered.get(handle) : connectionTo(peer).find(handle);
    return region == null ? null : region.memory();
  }

  @Override
  public void release(int slot) {
    // A handle identifies a slab and not a buffer, so a slot holds no reference.
  }

  @Override
  public long allocateFifo(int peer, int tag, long bytes) {
    Region region = Region.shared(bytes);
    ownRegions.put(fifoKey(peer, tag), region);
    if (peer != localRank) {
      connectionTo(peer).offer(fifoKey(peer, tag), region);
    }
    return region.address();
  }

  @Override
  public long findFifo(int peer, int tag) {
    long key = fifoKey(localRank, tag);
    Region region = peer == localRank ? ownRegions.get(key) : connectionTo(peer).find(key);
    return region == null ? 0 : region.address();
  }

  private static long fifoKey(int receiver, int tag) {
    return SHARED_STATE_KEY - 1 - ((long) tag * MAX_RANKS + receiver);
  }

  @Override
  public void send(int localRank, LocalMessage message) {
    if (localRank == this.localRank) {
      messageQueue.deliver(localRank, message.copy());
      WakeupSignal.fence();
      sharedStates[localRank].wakeup().signal();
    } else {
      connectionTo(localRank).send(message.copy());
    }
  }

  @Override
  public void setReceiver(LocalMessage.LocalMessageReceiver receiver) {
    messageQueue.setReceiver(receiver);
  }

  private LocalPeerConnection connectionTo(int localRank) {
    return requireNonNull(byLocalRank[localRank]);
  }

  @Override
  public void close() {
    try {
      controlThread.close();
    } finally {
      offered.removeAll().forEach(region -> region.unsubscribe(withdraw));
      connections.forEach(LocalPeerConnection::close);
      messageQueue.close();
      ownRegions.removeAll().forEach(Region::close);
    }
  }

  @Override
  public String toString() {
    return "processes over shared memory";
  }
}
