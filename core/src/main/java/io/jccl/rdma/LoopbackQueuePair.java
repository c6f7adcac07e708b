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
import io.jccl.wait.MonotonicClock;
import java.lang.foreign.MemorySegment;
import org.jspecify.annotations.Nullable;

/**
 * A queue pair that is connected to itself, through which an adapter copies within the machine. It
 * tests a port, and accesses GPU memory. Copies are synchronous, since they need no peer, but
 * flushes need not be. Requests are numbered from 1, and complete in order.
 */
final class LoopbackQueuePair implements AutoCloseable {
  /** A request number that is always complete. */
  static final long NO_REQUEST = 0;

  private static final int MAX_REQUESTS = 64;
  private static final int BOUNCE_BYTES = 64 << 10;
  private static final int SPINS = 1000;

  /** Registered host memory, for one copy at a time. */
  final HostBuffer bounce;

  private final CleanupStack cleanup = new CleanupStack();
  private final SelectedPort selected;
  private final Registration bounceRegistration;
  private final CompletionQueue queue;
  private final QueuePair pair;
  private long posted;
  private long completed;

  /** Why the first request failed. No later one succeeds. */
  private @Nullable String error;

  LoopbackQueuePair(RdmaDevice device, SelectedPort selected, QueuePair.QueuePairPath path) {
    this.selected = selected;
    try {
      // The extra word is the target of flush reads, whose data is discarded.
      Region region = cleanup.own(Region.local(BOUNCE_BYTES + Long.BYTES), Region::close);
      bounce = HostBuffer.of(region.memory().asSlice(0, BOUNCE_BYTES), DataType.INT8);
      bounceRegistration =
          cleanup.own(
              device.register(region.address(), region.memory().byteSize(), true),
              Registration::close);
      queue = cleanup.own(new CompletionQueue(device, MAX_REQUESTS + 1), CompletionQueue::close);
      pair =
          cleanup.own(
              new QueuePair(device, selected.port().number(), queue, MAX_REQUESTS, 1, 0),
              QueuePair::close);
      pair.connect(path, pair.number(), 0);
      selfTest();
    } catch (JcclException e) {
      cleanup.close();
      throw Errors.system(selected + " does not work: " + e.getMessage());
    }
  }

  private void selfTest() {
    MemorySegment pattern = ProbePattern.of(0);
    bounce.memory().copyFrom(pattern);
    copy(
        bounce.start(),
        bounceRegistration,
        bounce.start() + ProbePattern.BYTES,
        bounceRegistration,
        ProbePattern.BYTES);
    if (bounce.memory().asSlice(ProbePattern.BYTES, ProbePattern.BYTES).mismatch(pattern) >= 0) {
      throw Errors.system("a test pattern that it wrote did not arrive intact");
    }
  }

  /** Copies from GPU memory to the start of {@link #bounce}. */
  void copyFromGpu(long from, Registration registration, int bytes) {
    copy(from, registration, bounce.start(), bounceRegistration, bytes);
  }

  /** Copies from the start of {@link #bounce} to GPU memory. */
  void copyToGpu(long to, Registration registration, int bytes) {
    copyToGpu(bounce.start(), bounceRegistration, to, registration, bytes);
  }

  void copyToGpu(
      long from, Registration fromRegistration, long to, Registration toRegistration, int bytes) {
    copy(from, fromRegistration, to, toRegistration, bytes);
    flushGpuWrites(to, toRegistration);
  }

  /**
   * Makes all that the adapter has written visible to the GPU. A completion can overtake the data
   * on its way to the GPU, but an RDMA read from the GPU cannot.
   */
  void flushGpuWrites(long address, Registration registration) {
    await(posted);
    await(postFlush(address, registration));
  }

  /**
   * Starts a {@linkplain #flushGpuWrites flush}, for which there must be room. Returns its number.
   */
  long postFlush(long address, Registration registration) {
    pair.addSge(bounce.start() + BOUNCE_BYTES, 1, bounceRegistration);
    pair.postRead(0, address, registration.remoteKey());
    return ++posted;
  }

  /** Whether another request can be posted. */
  boolean hasRoom() {
    return isComplete(posted + 1 - MAX_REQUESTS);
  }

  /** Whether a request has succeeded. Throws if it never will. */
  boolean isComplete(long request) {
    while (completed < request && error == null && queue.next()) {
      error = queue.error();
      completed += error == null ? 1 : 0;
    }
    if (completed < request && (error != null || pair.postError() != null)) {
      throw failure(error != null ? error : pair.postError());
    }
    return completed >= request;
  }

  private void copy(
      long from, Registration fromRegistration, long to, Registration toRegistration, int bytes) {
    await(posted);
    pair.addSge(from, bytes, fromRegistration);
    pair.postWrite(0, to, toRegistration.remoteKey());
    await(++posted);
  }

  private void await(long request) {
    long start = MonotonicClock.nanoTime();
    for (int polls = 0; !isComplete(request); polls++) {
      if (MonotonicClock.nanoTime() - start > ProbePattern.TIMEOUT.toNanos()) {
        error = ProbePattern.TIMEOUT_MESSAGE;
      } else if (polls > SPINS) {
        Thread.yield();
      }
    }
  }

  private JcclException failure(@Nullable String status) {
    pair.halt();
    return Errors.system("an RDMA copy through " + selected.portName() + " failed: " + status);
  }

  @Override
  public void close() {
    cleanup.close();
  }
}
