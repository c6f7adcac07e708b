package io.jccl.engine;

import static java.util.Objects.requireNonNull;

import io.jccl.Buffer;
import io.jccl.Collectives;
import io.jccl.Communicator;
import io.jccl.Counters;
import io.jccl.CudaStream;
import io.jccl.DataType;
import io.jccl.JcclException;
import io.jccl.ReduceOp;
import io.jccl.UniqueId;
import io.jccl.Work;
import io.jccl.call.Kind;
import io.jccl.control.Health;
import io.jccl.control.Peers;
import io.jccl.cuda.Applicant;
import io.jccl.cuda.GpuRank;
import io.jccl.diagnosis.FlightRecorder;
import io.jccl.diagnosis.Rehearsal;
import io.jccl.diagnosis.StatusDesk;
import io.jccl.host.Briefing;
import io.jccl.host.Site;
import io.jccl.os.Errors;
import io.jccl.trace.Log;
import io.jccl.transport.Links;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * The communicator. Every call takes the same way: through the turnstile, into a batch, and to the
 * dispatcher. A call that throws before it reaches the dispatcher was not made, and peers are told.
 */
public final class Rank extends Front implements Communicator {
  private final Membership membership;
  private final Peers peers;
  private final @Nullable Links links;
  private final Health health;
  private final Log log;
  private final @Nullable GpuRank gpu;
  private final Turnstile turnstile = new Turnstile();
  private final Arguments arguments;
  private final Recorder recorder;
  private final Monitor monitor;
  private final Dispatcher dispatcher;
  private final Allocator allocator;
  private final Succession succession;
  private final FlightRecorder flight;
  private final StatusDesk.Listing listing;

  /** The batch of every call but {@link #submit}'s. */
  private final Batch foreground = new Batch(null);

  private @Nullable OnStream lastStream;

  Rank(Membership membership, Peers peers, Health health, @Nullable GpuRank gpu) {
    this.membership = membership.among(peers);
    this.peers = peers;
    this.health = health;
    this.gpu = gpu;
    log = membership.log();
    arguments = new Arguments(rank(), size(), gpu);
    recorder = new Recorder(arguments);
    links = peers.network() == null ? null : new Links(peers, log);
    Site site = new Site(peers, links, health, membership.settings(), log);
    monitor = new Monitor(site, membership.name());
    dispatcher = new Dispatcher(site, gpu, monitor);
    allocator = new Allocator(peers.neighbours(), gpu);
    succession = new Succession(this.membership, peers, health, dispatcher::progress);
    Briefing.give(site, membership.name());
    flight = new FlightRecorder(membership.name(), peers, membership.settings());
    health.whenFailed(flight::record);
    Rehearsal.hold(rank(), flight);
    listing = StatusDesk.list(membership.name(), health.lateness());
  }

  /** Ends the set-up, of which a GPU side that is not yet connected is the last part. */
  Rank open(@Nullable Applicant unconnected) {
    if (unconnected != null) {
      try {
        requireNonNull(gpu).connect(unconnected, dispatcher.courier(peers));
      } catch (RuntimeException e) {
        // The others wait for this rank, and must be told.
        health.fail(
            e instanceof JcclException known
                ? known
                : Errors.usage(String.valueOf(e.getMessage())));
        close();
        throw e;
      }
    }
    log.info(this + " (" + peers + ") - Init COMPLETE");
    return this;
  }

  @Override
  public int rank() {
    return peers.rank();
  }

  @Override
  public int size() {
    return peers.size();
  }

  /** The cluster's shape, for {@code jccl tune}. */
  public int[] ranksOnEachMachine() {
    return peers.layout().seats();
  }

  /** Who the other ranks are and how they are reached, for {@code jccl doctor}. */
  public Peers peers() {
    return peers;
  }

  @Override
  void make(Kind kind, @Nullable Buffer send, @Nullable Buffer recv, ReduceOp op, int peer) {
    make(null, kind, send, recv, op, peer);
  }

  private void make(
      @Nullable CudaStream stream,
      Kind kind,
      @Nullable Buffer send,
      @Nullable Buffer recv,
      ReduceOp op,
      int peer) {
    turnstile.enter();
    try {
      health.check();
      arguments.fill(foreground.blank(), kind, send, recv, op, peer);
      foreground.keep();
      dispatch(stream);
    } catch (Throwable e) {
      refuse(foreground, e);
      throw e;
    } finally {
      turnstile.leave();
    }
  }

  /** Not as a group, whose function would be garbage of each call. */
  @Override
  public void allToAll(List<Buffer> send, List<Buffer> recv) {
    turnstile.enter();
    try {
      health.check();
      arguments.fillUneven(foreground.blank(), send, recv);
      foreground.keep();
      dispatch(null);
    } catch (Throwable e) {
      refuse(foreground, e);
      throw e;
    } finally {
      turnstile.leave();
    }
  }

  @Override
  public void group(Consumer<Collectives> calls) {
    group(null, calls);
  }

  private void group(@Nullable CudaStream stream, Consumer<Collectives> calls) {
    turnstile.enter();
    try {
      health.check();
      recorder.record(foreground, calls);
      dispatch(stream);
    } catch (Throwable e) {
      refuse(foreground, e);
      throw e;
    } finally {
      turnstile.leave();
    }
  }

  @Override
  public Work submit(Consumer<Collectives> calls) {
    CompletableFuture<@Nullable Void> outcome = new CompletableFuture<>();
    Batch batch = new Batch(outcome);
    turnstile.enter();
    try {
      health.check();
      recorder.record(batch, calls);
      dispatcher.submit(batch);
      return new Pending(outcome, health);
    } catch (Throwable e) {
      refuse(batch, e);
      throw e;
    } finally {
      turnstile.leave();
    }
  }

  private void dispatch(@Nullable CudaStream stream) {
    if (stream == null) {
      dispatcher.run(foreground);
    } else {
      dispatcher.enqueue(foreground, stream);
    }
  }

  private void refuse(Batch batch, Throwable reason) {
    batch.truncate(0);
    refuse(reason);
  }

  private void refuse(Throwable reason) {
    if (health.failure() == null) {
      health.conduct().refuse(reason);
    }
  }

  @Override
  public Collectives on(CudaStream stream) {
    turnstile.checkOpen();
    try {
      if (gpu == null) {
        throw new IllegalArgumentException(
            "a stream needs a communicator whose Config has a device");
      }
      gpu.checkStream(stream);
    } catch (RuntimeException e) {
      refuse(e);
      throw e;
    }
    OnStream calls = lastStream;
    if (calls == null || !calls.stream.equals(stream)) {
      calls = new OnStream(stream);
      lastStream = calls;
    }
    return calls;
  }

  @Override
  public Buffer allocate(DataType type, long count) {
    return inside(_ -> allocator.allocate(type, count));
  }

  @Override
  public byte[] broadcastBytes(byte @Nullable [] data, int root) {
    return inside(calls -> ByteArrays.broadcast(calls, rank(), data, root));
  }

  @Override
  public List<byte[]> allGatherBytes(byte[] data) {
    return inside(calls -> ByteArrays.allGather(calls, size(), data));
  }

  @Override
  public @Nullable Communicator split(int color, int key) {
    return inside(
            calls ->
                Optional.ofNullable(
                    new Split(calls, membership, peers, health, dispatcher.progress())
                        .run(color, key)))
        .orElse(null);
  }

  @Override
  public Communicator shrink() {
    return inside(calls -> bequeath(succession.shrink(calls)));
  }

  @Override
  public Communicator grow(int size, UniqueId id) {
    try {
      return inside(calls -> bequeath(succession.grow(calls, size, id)));
    } catch (JcclException e) {
      // This call was made, and failed on all members alike, so they are still in step.
      health.conduct().succeeded(health.conduct().proceed());
      throw e;
    }
  }

  @Override
  public @Nullable Communicator admitReplacements() {
    return inside(calls -> succession.admitReplacements(calls).map(this::bequeath)).orElse(null);
  }

  private Rank bequeath(Rank successor) {
    successor.allocator.inherit(allocator);
    return successor;
  }

  Succession succession() {
    return succession;
  }

  /**
   * Runs what takes several calls, or none, and keeps other threads and {@code close} out
   * meanwhile.
   */
  private <T> T inside(Function<Collectives, T> work) {
    turnstile.enter();
    try {
      return work.apply(new Inside());
    } catch (Throwable e) {
      refuse(foreground, e);
      throw e;
    } finally {
      turnstile.leave();
    }
  }

  @Override
  public int parentRank(int rank) {
    return succession.parentRank(rank);
  }

  @Override
  public long parentProgress(int rank) {
    return succession.parentProgress(rank);
  }

  @Override
  public void check() {
    turnstile.checkOpen();
    health.check();
  }

  @Override
  public Counters counters() {
    return monitor.meter.read();
  }

  @Override
  public void abort() {
    succession.callOff();
    health.fail(Succession.aborted());
  }

  @Override
  public void close() {
    boolean failed = health.failure() != null;
    if (failed) {
      succession.callOff();
    }
    if (!turnstile.close(failed)) {
      return;
    }
    try (flight;
        listing;
        monitor;
        peers;
        links;
        health;
        gpu;
        allocator) {
      dispatcher.close();
    }
    log.info(this + " - Destroy COMPLETE");
  }

  @Override
  public String toString() {
    return "comm " + membership.name() + " rank " + rank() + " nranks " + size();
  }

  /** Blocking calls for a thread that has already passed the turnstile. */
  private final class Inside extends Front {
    @Override
    void make(Kind kind, @Nullable Buffer send, @Nullable Buffer recv, ReduceOp op, int peer) {
      group(_ -> recorder.make(kind, send, recv, op, peer));
    }

    @Override
    public void group(Consumer<Collectives> calls) {
      health.check();
      recorder.record(foreground, calls);
      dispatcher.run(foreground);
    }
  }

  /** The same calls, only enqueued. */
  private final class OnStream extends Front {
    final CudaStream stream;

    OnStream(CudaStream stream) {
      this.stream = stream;
    }

    @Override
    void make(Kind kind, @Nullable Buffer send, @Nullable Buffer recv, ReduceOp op, int peer) {
      Rank.this.make(stream, kind, send, recv, op, peer);
    }

    @Override
    public void group(Consumer<Collectives> calls) {
      Rank.this.group(stream, calls);
    }
  }
}
