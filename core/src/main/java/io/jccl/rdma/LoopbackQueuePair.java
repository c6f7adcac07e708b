package io.jccl.rdma;

import io.jccl.DataType;
import io.jccl.JcclException;
import io.jccl.memory.CleanupStack;
import io.jccl.memory.HostBuffer;
import io.jccl.memory.Region;
import io.jccl.os.CompletionQueue;
import io.jccl.os.Errors;
import io.jccl.os.QueuePair;
import io.jccl.os.RdmaDevice;
import io.jccl.os.RdmaDevice.Registration;
import java.lang.foreign.MemorySegment;
import org.jspecify.annotations.Nullable;

/**
 * A queue pair that is connected to itself, through which an adapter copies within the machine. It
 * tests a port, and accesses GPU memory. Copies are synchronous, since they need no peer.
 */
final class LoopbackQueuePair implements AutoCloseable {
  private static final int BOUNCE_BYTES = 64 << 10;
  private static final int SPINS = 1000;

  /** Registered host memory, for one copy at a time. */
  final HostBuffer bounce;

  private final CleanupStack own = new CleanupStack();
  private final SelectedPort selected;
  private final Registration bounceKeys;
  private final CompletionQueue queue;
  private final QueuePair pair;

  LoopbackQueuePair(RdmaDevice device, SelectedPort selected, QueuePair.Path path) {
    this.selected = selected;
    try {
      // The extra word is the target of flush reads, whose data is discarded.
      Region region = own.own(Region.local(BOUNCE_BYTES + Long.BYTES), Region::close);
      bounce = HostBuffer.of(region.memory().asSlice(0, BOUNCE_BYTES), DataType.INT8);
      bounceKeys =
          own.own(
              device.register(region.address(), region.memory().byteSize(), true),
              Registration::close);
      queue = own.own(new CompletionQueue(device, 2), CompletionQueue::close);
      pair =
          own.own(
              new QueuePair(device, selected.port().number(), queue, 1, 1, 0), QueuePair::close);
      pair.connect(path, pair.number(), 0);
      prove();
    } catch (JcclException e) {
      own.close();
      throw Errors.system(selected + " does not work: " + e.getMessage());
    }
  }

  private void prove() {
    MemorySegment pattern = ProbePattern.of(0);
    bounce.memory().copyFrom(pattern);
    copy(
        bounce.start(),
        bounceKeys,
        bounce.start() + ProbePattern.BYTES,
        bounceKeys,
        ProbePattern.BYTES);
    if (bounce.memory().asSlice(ProbePattern.BYTES, ProbePattern.BYTES).mismatch(pattern) >= 0) {
      throw Errors.system("a test pattern that it wrote did not arrive intact");
    }
  }

  /** Copies from GPU memory to the start of {@link #bounce}. */
  void fetch(long from, Registration keys, int bytes) {
    copy(from, keys, bounce.start(), bounceKeys, bytes);
  }

  /** Copies from the start of {@link #bounce} to GPU memory. */
  void store(long to, Registration keys, int bytes) {
    store(bounce.start(), bounceKeys, to, keys, bytes);
  }

  void store(long from, Registration fromKeys, long to, Registration toKeys, int bytes) {
    copy(from, fromKeys, to, toKeys, bytes);
    settle(to, toKeys);
  }

  /**
   * Makes all that the adapter has written visible to the GPU. A completion can overtake the data
   * on its way to the GPU, but an RDMA read from the GPU cannot.
   */
  void settle(long address, Registration keys) {
    pair.gather(bounce.start() + BOUNCE_BYTES, 1, bounceKeys);
    pair.read(0, address, keys.remoteKey());
    await();
  }

  private void copy(long from, Registration fromKeys, long to, Registration toKeys, int bytes) {
    pair.gather(from, bytes, fromKeys);
    pair.write(0, to, toKeys.remoteKey());
    await();
  }

  private void await() {
    long start = System.nanoTime();
    for (int polls = 0; !queue.next(); polls++) {
      boolean late = System.nanoTime() - start > ProbePattern.PATIENCE.toNanos();
      if (pair.refusal() != null || late) {
        pair.halt();
        throw failure(late ? ProbePattern.SILENCE : pair.refusal());
      }
      if (polls > SPINS) {
        Thread.yield();
      }
    }
    if (queue.error() != null) {
      throw failure(queue.error());
    }
  }

  private JcclException failure(@Nullable String status) {
    return Errors.system("an RDMA copy through " + selected.place() + " failed: " + status);
  }

  @Override
  public void close() {
    own.close();
  }
}
