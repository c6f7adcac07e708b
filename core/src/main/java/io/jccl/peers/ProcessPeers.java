package io.jccl.peers;

import static io.jccl.peers.LocalPeerConnection.BOARD_KEY;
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
  private final int seat;
  private final List<Integer> ranks;
  private final @Nullable LocalPeerConnection[] bySeat;
  private final List<LocalPeerConnection> peers;
  private final SharedRankState[] sharedStates;
  private final LocalControlThread controlThread;
  private final LocalMessageQueue messageQueue = new LocalMessageQueue();

  /** The regions of this rank's shared state and outgoing FIFOs. */
  private final RegionTable own = new RegionTable();

  private final SharedPool pool = new SharedPool();

  /**
   * The slabs that have been offered to the peers, by id. Some may belong to other communicators.
   */
  private final RegionTable offered = new RegionTable();

  private final Consumer<Region> withdraw = this::withdraw;

  private ProcessPeers(
      int rank, List<Integer> ranks, Map<Integer, UnixSocket> sockets, Region board) {
    this.seat = ranks.indexOf(rank);
    this.ranks = ranks;
    bySeat = new LocalPeerConnection[ranks.size()];
    sockets.forEach(
        (peer, socket) -> {
          int from = Collections.binarySearch(ranks, peer);
          bySeat[from] =
              new LocalPeerConnection(socket, message -> messageQueue.deliver(from, message));
        });
    peers = Arrays.stream(bySeat).filter(Objects::nonNull).toList();
    sharedStates = new SharedRankState[bySeat.length];
    sharedStates[seat] = new SharedRankState(board.address(), rank);
    sharedStates[seat].writePattern();
    own.put(BOARD_KEY, board);
    controlThread =
        new LocalControlThread(peers, sharedStates[seat], ProcessLiveness.atEndOf(board), rank);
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
      long legacy,
      DeadlineCheck deadline) {
    Region board = Region.shared(SharedRankState.bytes(workspaceBytes) + ProcessLiveness.BYTES);
    ProcessPeers neighbours = null;
    try {
      neighbours = new ProcessPeers(rank, ranks, sockets.get(), board);
      neighbours.sharedState(neighbours.seat).showLegacy(legacy);
      neighbours.exchangeBoards(board, deadline);
      return neighbours;
    } catch (RuntimeException e) {
      if (neighbours != null) {
        neighbours.excuse(FailureMessage.of(e, rank));
        neighbours.close();
      }
      board.close();
      throw e;
    }
  }

  /**
   * Reports a failed init in two ways. Peers that have finished init read the shared state. The
   * others may not have mapped it yet, and get a message.
   */
  private void excuse(FailureMessage why) {
    sharedStates[seat].poison(why);
    peers.forEach(peer -> LocalPeerConnection.sendExcuse(peer.socket(), why));
  }

  private void exchangeBoards(Region board, DeadlineCheck deadline) {
    controlThread.start();
    peers.forEach(peer -> peer.offer(BOARD_KEY, board));
    for (int other = 0; other < size(); other++) {
      if (other != seat) {
        sharedStates[other] = awaitBoard(other, deadline);
      }
    }
  }

  private SharedRankState awaitBoard(int other, DeadlineCheck deadline) {
    for (long start = System.nanoTime(); ; Polling.pause(start)) {
      Region region = peer(other).find(BOARD_KEY);
      if (region != null) {
        SharedRankState sharedState = new SharedRankState(region.address(), rankAt(other));
        if (!sharedState.hasPattern()) {
          throw Errors.system(
              "the memory shared by rank " + rankAt(other) + " lacks its test pattern");
        }
        return sharedState;
      }
      checkLeavers();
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
  private void checkLeavers() {
    for (int other = 0; other < size(); other++) {
      // Read the peer's state first: a rank may offer its shared state and only then leave.
      if (presence(other) != Presence.HERE && peer(other).find(BOARD_KEY) == null) {
        throw peer(other).leftDuringInit(rankAt(other), missing());
      }
    }
  }

  private List<Integer> missing() {
    return IntStream.range(0, size())
        .filter(other -> other != seat && peer(other).find(BOARD_KEY) == null)
        .mapToObj(ranks::get)
        .toList();
  }

  @Override
  public int seat() {
    return seat;
  }

  @Override
  public int size() {
    return sharedStates.length;
  }

  @Override
  public int rankAt(int seat) {
    return ranks.get(seat);
  }

  @Override
  public SharedRankState sharedState(int seat) {
    return sharedStates[seat];
  }

  @Override
  public Presence presence(int seat) {
    return seat == this.seat ? Presence.HERE : peer(seat).presence();
  }

  @Override
  public long pid(int seat) {
    return seat == this.seat ? HostInfo.PID : peer(seat).pid();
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
    return bytes == 0 ? Region.local(0) : pool.allocate(bytes).openToAdapters();
  }

  @Override
  public long lend(HostBuffer buffer, int hook) {
    Region region = slabOf(buffer);
    if (region == null) {
      return NO_TICKET;
    }
    if (offered.get(region.id()) == null) {
      offered.put(region.id(), region);
      region.subscribe(withdraw);
      peers.forEach(peer -> peer.offer(region.id(), region));
    }
    return region.id();
  }

  private static @Nullable Region slabOf(HostBuffer buffer) {
    return buffer.allocation() instanceof Region region ? region.whole() : null;
  }

  private void withdraw(Region region) {
    if (offered.remove(region.id()) != null) {
      peers.forEach(peer -> peer.withdraw(region.id()));
    }
  }

  @Override
  public long offsetOf(HostBuffer lent) {
    return lent.start() - requireNonNull(slabOf(lent)).address();
  }

  @Override
  public @Nullable MemorySegment borrow(int peer, long ticket) {
    Region region = peer == seat ? offered.get(ticket) : peer(peer).find(ticket);
    return region == null ? null : region.memory();
  }

  @Override
  public void reclaim(int hook) {
    // A handle identifies a slab and not a buffer, so a slot holds no reference.
  }

  @Override
  public long openChannel(int peer, int lane, long bytes) {
    Region region = Region.shared(bytes);
    own.put(channelKey(peer, lane), region);
    if (peer != seat) {
      peer(peer).offer(channelKey(peer, lane), region);
    }
    return region.address();
  }

  @Override
  public long findChannel(int peer, int lane) {
    long key = channelKey(seat, lane);
    Region region = peer == seat ? own.get(key) : peer(peer).find(key);
    return region == null ? 0 : region.address();
  }

  private static long channelKey(int receiver, int lane) {
    return BOARD_KEY - 1 - ((long) lane * MOST_RANKS + receiver);
  }

  @Override
  public void send(int seat, LocalMessage message) {
    if (seat == this.seat) {
      messageQueue.deliver(seat, message.copy());
      WakeupSignal.fence();
      sharedStates[seat].wakeup().ring();
    } else {
      peer(seat).send(message.copy());
    }
  }

  @Override
  public void receiveParcels(LocalMessage.Receiver receiver) {
    messageQueue.forwardTo(receiver);
  }

  private LocalPeerConnection peer(int seat) {
    return requireNonNull(bySeat[seat]);
  }

  @Override
  public void close() {
    try {
      controlThread.close();
    } finally {
      offered.removeAll().forEach(region -> region.unsubscribe(withdraw));
      peers.forEach(LocalPeerConnection::close);
      messageQueue.close();
      own.removeAll().forEach(Region::close);
    }
  }

  @Override
  public String toString() {
    return "processes over shared memory";
  }
}
