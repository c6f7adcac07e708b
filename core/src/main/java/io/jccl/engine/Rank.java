package io.jccl.engine;

import io.jccl.Buffer;
import io.jccl.Collectives;
import io.jccl.Communicator;
import io.jccl.CudaStream;
import io.jccl.DataType;
import io.jccl.JcclException;
import io.jccl.ReduceOp;
import io.jccl.UniqueId;
import io.jccl.Work;
import io.jccl.call.Kind;
import io.jccl.control.Council;
import io.jccl.control.Health;
import io.jccl.control.Patience;
import io.jccl.control.Peers;
import io.jccl.cuda.GpuRank;
import io.jccl.host.Briefing;
import io.jccl.host.Site;
import io.jccl.net.Invitation;
import io.jccl.os.Errors;
import io.jccl.trace.Log;
import io.jccl.transport.Links;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.stream.IntStream;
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
  private final Dispatcher dispatcher;
  private final Allocator allocator;
  private final Council council;

  /** Each rank's {@link #parentProgress}; empty if there is no parent. */
  private final long[] legacies;

  /** How often the user has called things off. Only an abort that comes during a shrink ends it. */
  private final AtomicInteger aborts = new AtomicInteger();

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
    dispatcher = new Dispatcher(site, gpu);
    allocator = new Allocator(peers.neighbours(), gpu);
    council = new Council(peers, health);
    legacies =
        IntStream.range(0, peers.legacy(0) < 0 ? 0 : size()).mapToLong(peers::legacy).toArray();
    Briefing.give(site, membership.name());
    log.info(this + " (" + peers + ") - Init COMPLETE");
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
    Runnable checkCaller = callerFromNow();
    return inside(
        calls -> {
          try (Shrink shrink = new Shrink(membership, peers, settle(calls))) {
            return bequeath(shrink.run(council, checkCaller));
          }
        });
  }

  @Override
  public Communicator grow(int size, UniqueId id) {
    Runnable checkCaller = callerFromNow();
    return inside(
        calls -> {
          if (size < size() || size > Invitation.MOST_RANKS) {
            throw new IllegalArgumentException(
                "size is %d; expected %d, the present size, to %d"
                    .formatted(size, size(), Invitation.MOST_RANKS));
          }
          Invitation invitation = Communicators.invitation(id, membership.settings());
          Membership child = membership.successor(invitation, size, List.of(), settle(calls));
          health.check();
          return bequeath(new Growth(peers, health).run(child, council, checkCaller));
        });
  }

  /**
   * Ends all collectives, and returns how many succeeded. If nothing has failed, that takes a
   * barrier, so a rank that is elsewhere is reported as in any call.
   */
  private long settle(Collectives calls) {
    try {
      calls.barrier();
      return dispatcher.progress() - 1;
    } catch (JcclException e) {
      return dispatcher.progress();
    }
  }

  /** What throws once the caller is interrupted, or the communicator aborted after this moment. */
  private Runnable callerFromNow() {
    int before = aborts.get();
    return () -> {
      if (Thread.currentThread().isInterrupted()) {
        throw Patience.interrupted();
      }
      if (aborts.get() != before) {
        throw aborted();
      }
    };
  }

  private Communicator bequeath(Communicator successor) {
    ((Rank) successor).allocator.inherit(allocator);
    return successor;
  }

  /** Tells the newcomers that the members have decided against this communicator. */
  void dissolve() {
    council.dissolve();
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
    boolean isNewcomer = parentProgress(rank) < 0;
    List<Integer> parents = membership.parents();
    return isNewcomer ? -1 : parents.isEmpty() ? rank : parents.get(rank);
  }

  @Override
  public long parentProgress(int rank) {
    if (legacies.length == 0) {
      throw new IllegalStateException(
          "this communicator has no parent; expected one from split, shrink or grow");
    }
    membership.checkRank(rank);
    return legacies[rank];
  }

  @Override
  public void check() {
    turnstile.checkOpen();
    health.check();
  }

  @Override
  public void abort() {
    aborts.incrementAndGet();
    health.fail(aborted());
  }

  private static JcclException aborted() {
    return Errors.usage("the communicator was aborted");
  }

  @Override
  public void close() {
    boolean failed = health.failure() != null;
    if (failed) {
      aborts.incrementAndGet(); // a shrink on another thread must get out of the way
    }
    if (!turnstile.close(failed)) {
      return;
    }
    try (peers;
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
    public void allToAll(List<Buffer> send, List<Buffer> recv) {
      group(calls -> calls.allToAll(send, recv));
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
    public void allToAll(List<Buffer> send, List<Buffer> recv) {
      group(calls -> calls.allToAll(send, recv));
    }

    @Override
    public void group(Consumer<Collectives> calls) {
      Rank.this.group(stream, calls);
    }
  }
}
