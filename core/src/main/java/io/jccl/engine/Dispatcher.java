package io.jccl.engine;

import static java.util.Objects.requireNonNull;

import io.jccl.CudaStream;
import io.jccl.JcclException;
import io.jccl.call.Call;
import io.jccl.call.Kind;
import io.jccl.control.Board;
import io.jccl.control.Health;
import io.jccl.control.Patience;
import io.jccl.control.Peers;
import io.jccl.cuda.Courier;
import io.jccl.cuda.GpuRank;
import io.jccl.cuda.Group;
import io.jccl.host.HostOperations;
import io.jccl.host.Site;
import io.jccl.memory.HostBuffer;
import io.jccl.settings.Subsystem;
import io.jccl.trace.Log;
import org.jspecify.annotations.Nullable;

/**
 * Gives a rank's recorded calls their place in the order, and sets them going in one of three ways.
 * Each way may still refuse the batch, by throwing before any call has started.
 */
final class Dispatcher {
  private final int rank;
  private final Board board;
  private final Health health;
  private final Log log;
  private final HostOperations host;
  private final @Nullable GpuRank gpu;
  private final Scheduler scheduler;
  private final Numbering numbering;
  private final Agenda agenda;
  private final Monitor monitor;
  private final Group onGpu = new Group();

  /** Sends to this rank itself, less its receives from itself. */
  private long unmatchedSelfSends;

  Dispatcher(Site site, @Nullable GpuRank gpu, Monitor monitor) {
    this.monitor = monitor;
    rank = site.peers().rank();
    board = site.peers().board();
    health = site.health();
    log = site.log();
    this.gpu = gpu;
    host = new HostOperations(site);
    numbering = new Numbering(site.peers().size(), board.diary());
    agenda =
        new Agenda(
            site.peers().size(),
            call -> call.onGpu ? requireNonNull(gpu).completion(call) : host.of(call),
            health,
            board.diary(),
            monitor.meter);
    scheduler =
        new Scheduler(
            new Driver(agenda, numbering, site, monitor.meter, this::haltGpu), board.bell(), rank);
  }

  /** Refuses a batch in which this rank would wait for itself for ever. */
  private void checkBlocking(Batch batch) {
    long own = selfSends(batch);
    if (own != 0 && Long.signum(unmatchedSelfSends + own) == Long.signum(own)) {
      throw new IllegalArgumentException(
          "peer is %d, this rank itself; expected the matching %s in the same group, or submitted"
              .formatted(rank, own > 0 ? "recv" : "send"));
    }
  }

  /** Runs the batch on this thread. */
  void run(Batch batch) {
    checkBlocking(batch);
    if (Thread.currentThread().isInterrupted()) {
      abandon(batch, Patience.interrupted());
    }
    start(batch, null);
    scheduler.run(batch);
    if (batch.failure != null) {
      throw Health.again(batch.failure);
    }
  }

  /** Refuses a batch whose buffers the background thread could not touch. */
  private static void checkBackground(Batch batch) {
    for (int i = 0; i < batch.size(); i++) {
      Call call = batch.call(i);
      for (int b = 0; b < call.bufferCount(); b++) {
        if (call.buffer(b) instanceof HostBuffer buffer && buffer.isConfined()) {
          throw new IllegalArgumentException(
              "submit: %s has a buffer (%s) in a confined arena; expected Arena.ofShared()"
                  .formatted(call.kind, buffer));
        }
      }
    }
  }

  void submit(Batch batch) {
    checkBackground(batch);
    scheduler.hire(); // which may throw, so before the calls take their place in the order
    start(batch, null);
    scheduler.submit(batch);
  }

  /** Refuses a batch that cannot go on a stream. */
  private void checkStream(Batch batch, CudaStream stream) {
    boolean hasCollectives = false;
    for (int i = 0; i < batch.size(); i++) {
      Call call = batch.call(i);
      call.onGpu |= call.kind == Kind.BARRIER;
      hasCollectives |= !call.kind.isTransfer();
      if (!call.onGpu) {
        throw new IllegalArgumentException(
            call.kind + " on a stream has no GPU buffer; expected GPU memory");
      }
    }
    checkBlocking(batch);
    requireNonNull(gpu).checkReady(stream, hasCollectives);
  }

  void enqueue(Batch batch, CudaStream stream) {
    checkStream(batch, stream);
    start(batch, stream);
    for (int i = 0; i < batch.size(); i++) {
      board.diary().tick(batch.call(i)); // the rest is up to the stream
    }
    health.conduct().succeeded(batch.refusalsBefore);
    batch.end(null);
  }

  /** For what ranks tell each other before their first call. */
  Courier courier(Peers peers) {
    return new Prelude(peers, health, host);
  }

  /** How many collectives are done. If the rank has failed, its calls have ended by then. */
  long progress() {
    if (health.failure() != null) {
      scheduler.close(() -> {});
    }
    return Math.max(numbering.widen(agenda.completed()), gpu == null ? 0 : gpu.succeeded());
  }

  /** Finishes pending work. */
  void close() {
    scheduler.close(health.conduct()::beginClosing);
    host.close();
  }

  /** Numbers the calls. Those on the GPU are launched at once, which keeps their order. */
  private void start(Batch batch, @Nullable CudaStream stream) {
    batch.refusalsBefore = health.conduct().proceed();
    unmatchedSelfSends += selfSends(batch);
    for (int i = 0; i < batch.size(); i++) {
      Call call = batch.call(i);
      numbering.sign(call);
      monitor.made(batch, call, stream != null);
      if (log.logs(Subsystem.COLL)) {
        log.info(Subsystem.COLL, "rank " + rank + ": " + call);
      }
      if (call.onGpu) {
        onGpu.add(call);
        if (!call.kind.isTransfer()) {
          board.noteGpuCall(call);
        }
      }
    }
    if (!onGpu.isEmpty()) {
      launch(batch, stream);
    }
  }

  private void launch(Batch batch, @Nullable CudaStream stream) {
    try {
      requireNonNull(gpu).enqueue(onGpu, stream);
    } catch (JcclException e) {
      abandon(batch, e);
    }
  }

  private void abandon(Batch batch, JcclException cause) {
    JcclException failure = health.fail(cause);
    haltGpu();
    batch.end(failure);
    throw failure;
  }

  private void haltGpu() {
    if (gpu != null) {
      gpu.halt();
    }
  }

  private long selfSends(Batch batch) {
    long balance = 0;
    for (int i = 0; i < batch.size(); i++) {
      Call call = batch.call(i);
      if (call.kind.isTransfer() && call.peer == rank) {
        balance += call.kind == Kind.SEND ? 1 : -1;
      }
    }
    return balance;
  }
}
