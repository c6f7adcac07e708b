package io.jccl.rdma;

import static java.util.Objects.requireNonNull;

import io.jccl.JcclException;
import io.jccl.memory.CleanupStack;
import io.jccl.memory.Region;
import io.jccl.net.ConnectionManager.ConnectionId;
import io.jccl.net.ConnectionManager.LinkOwner;
import io.jccl.os.CompletionQueue;
import io.jccl.os.Errors;
import io.jccl.os.QueuePair;
import io.jccl.os.RdmaDevice.Registration;
import io.jccl.os.RdmaPort;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ThreadLocalRandom;
import org.jspecify.annotations.Nullable;

/**
 * Holds the queue pairs and the registered memory of one end of a link.
 *
 * <p>The memory has two areas, each with a clear-to-send FIFO, the headers of {@link RdmaSlots}
 * and, if data go that way, a ring buffer. The peer writes to the receive area. In the send area,
 * this end prepares what it writes to the same offset of the peer's receive area.
 */
final class QueuePairGroup implements AutoCloseable {
  static final int HOST_RING_BYTES = 512 << 10;

  /** A proxy may have a link to every rank, and its ring only carries the first short messages. */
  private static final int PROXY_RING_BYTES = 128 << 10;

  /** The offset of the ring buffer in an area. */
  static final int RING = (ClearToSend.FIFO_BYTES + RdmaSlots.AREA_BYTES + 63) & -64;

  /** The maximum number of chunks in one direction that have not been consumed. */
  static final int SLOTS = 64;

  /** The maximum number of control writes in flight in one direction. */
  static final int MAX_CONTROL_WRITES = 48;

  /** NCCL's limit on the queue pairs of one connection. */
  static final int MAX_PAIRS = 128;

  private static final int SEND_DEPTH = SLOTS + MAX_CONTROL_WRITES;
  private static final int RECEIVE_DEPTH = SEND_DEPTH + QueuePair.RECEIVE_BATCH;

  final Adapter adapter;
  final Registration registration;
  final CompletionQueue queue;
  final int ringBytes;
  private final int receiveAreaBytes;
  private final CleanupStack cleanup = new CleanupStack();
  private final MemorySegment memory;
  private final int nonce = ThreadLocalRandom.current().nextInt();
  private final List<QueuePair> pairs = new ArrayList<>();
  private @Nullable RdmaEndpoint peer;
  private int connectedCount;
  private int acknowledgedPatterns;

  QueuePairGroup(Adapter adapter, ConnectionId link, int pairCount) {
    this.adapter = adapter;
    boolean isProxy = link.owner() == LinkOwner.PROXY;
    ringBytes = isProxy ? PROXY_RING_BYTES : HOST_RING_BYTES;
    receiveAreaBytes = areaBytes(!isProxy || !link.isOutgoing(), pairCount);
    int bytes = receiveAreaBytes + areaBytes(!isProxy || link.isOutgoing(), pairCount);
    try {
      memory = cleanup.own(Region.local(bytes), Region::close).memory();
      registration =
          cleanup.own(
              adapter.device.register(memory.address(), memory.byteSize(), true),
              Registration::close);
      int entries = pairCount * (SEND_DEPTH + RECEIVE_DEPTH);
      queue = cleanup.own(new CompletionQueue(adapter.device, entries), CompletionQueue::close);
      int port = adapter.selected().port().number();
      for (int i = 0; i < pairCount; i++) {
        QueuePair pair = new QueuePair(adapter.device, port, queue, SEND_DEPTH, RECEIVE_DEPTH, ~i);
        pairs.add(cleanup.own(pair, QueuePair::close));
      }
    } catch (JcclException e) {
      cleanup.close();
      throw e;
    }
  }

  /** Before a link is used, each area holds a test pattern for each queue pair. */
  private int areaBytes(boolean hasRing, int pairCount) {
    return Math.max(RING + (hasRing ? ringBytes : 0), pairCount * ProbePattern.BYTES);
  }

  RdmaEndpoint endpoint() {
    SelectedPort selected = adapter.selected();
    RdmaPort port = selected.port();
    return new RdmaEndpoint(
        selected.toString(),
        port.isEthernet(),
        selected.gid(),
        port.lid(),
        port.mtu(),
        nonce,
        memory.address(),
        registration.remoteKey(),
        pairs.stream().map(QueuePair::number).toList());
  }

  /** Connects as many queue pairs as both ends have. */
  void connect(RdmaEndpoint other) {
    peer = other;
    if (other.isEthernet() != adapter.selected().port().isEthernet()) {
      throw unreachable("they are on different kinds of network");
    }
    connectedCount = Math.min(pairs.size(), other.pairs().size());
    QueuePair.QueuePairPath path = adapter.pathTo(other.gid(), other.lid(), other.mtu());
    for (int i = 0; i < connectedCount; i++) {
      try {
        pairs.get(i).connect(path, other.pairs().get(i), nonce ^ other.nonce());
      } catch (JcclException e) {
        throw unreachable(e.getMessage());
      }
      for (int posted = 0; posted < RECEIVE_DEPTH; posted += QueuePair.RECEIVE_BATCH) {
        pairs.get(i).postReceives();
      }
    }
  }

  /** Writes a test pattern through each queue pair, since each may take its own route. */
  void sendPattern() {
    for (int i = 0; i < connectedCount; i++) {
      int offset = i * ProbePattern.BYTES;
      memory.asSlice(receiveAreaBytes + offset).copyFrom(ProbePattern.of(nonce + (long) i));
      pairs.get(i).addSge(sendArea() + offset, ProbePattern.BYTES, registration);
      pairs.get(i).postWrite(0, peerReceiveArea() + offset, peerKey());
    }
  }

  /** Returns whether the peer's adapter has acknowledged all patterns. Throws if a write failed. */
  boolean hasSentPattern() {
    for (; acknowledgedPatterns < connectedCount && queue.next(); acknowledgedPatterns++) {
      if (queue.error() != null) {
        throw unreachable(queue.error());
      }
    }
    return acknowledgedPatterns == connectedCount;
  }

  void checkPattern() {
    for (int i = 0; i < connectedCount; i++) {
      MemorySegment expected = ProbePattern.of(requireNonNull(peer).nonce() + (long) i);
      if (memory.asSlice((long) i * ProbePattern.BYTES, ProbePattern.BYTES).mismatch(expected)
          >= 0) {
        throw unreachable("a test pattern did not arrive intact");
      }
    }
  }

  JcclException unreachable(@Nullable String reason) {
    return Errors.system(
        "%s cannot reach %s: %s; choose ports of one network with NCCL_IB_HCA and NCCL_IB_GID_INDEX"
            .formatted(adapter.selected(), requireNonNull(peer).name(), reason));
  }

  int connectedCount() {
    return connectedCount;
  }

  QueuePair pair(int index) {
    return pairs.get(index);
  }

  long receiveArea() {
    return memory.address();
  }

  long sendArea() {
    return memory.address() + receiveAreaBytes;
  }

  long peerReceiveArea() {
    return requireNonNull(peer).address();
  }

  int peerKey() {
    return requireNonNull(peer).key();
  }

  void halt() {
    pairs.forEach(QueuePair::halt);
  }

  @Override
  public void close() {
    cleanup.close();
  }
}
