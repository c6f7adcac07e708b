package io.jccl.communicator;

import io.jccl.Buffer;
import io.jccl.Config;
import io.jccl.DataType;
import io.jccl.JcclException;
import io.jccl.RankFailedException;
import io.jccl.ReduceOp;
import io.jccl.Work;
import io.jccl.health.FailureDetector;
import io.jccl.net.FailureMessage;
import io.jccl.net.Frame;
import io.jccl.settings.Settings;
import io.jccl.trace.Tracer;
import io.jccl.wait.Polling;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Warms up the calls on host memory, and the handling of a peer's death. Its communicator is a
 * {@linkplain CommunicatorAssembler#loopback loopback}, so it needs no peer and one thread.
 */
final class HostCallWarmUp extends CallWarmUp {
  /** More than two ranks all run the same code. */
  private static final int MAX_RANKS = 4;

  /**
   * Compiling the calls takes about half a second of a core. With fewer cores than this, or than
   * ranks, that would delay init by more than it saves.
   */
  private static final int MIN_CORES = 4;

  /** The most ranks that are expected to share a machine, which is unknown before init. */
  private static final int USUAL_LOCAL_RANKS = 16;

  /** One round for each type. */
  private static final int MIN_ROUNDS = 12;

  private static final long MIN_NANOS = 300_000_000;
  private static final int MAX_ROUNDS = 1000;

  /** Leaves the core to the compiler and the init, and lets a waiting call go to sleep. */
  private static final long PAUSE_NANOS = 300_000;

  /** An all-reduce of this size has two phases, and the C library copies it. */
  private static final int LONG_BYTES = 8 << 10;

  private static final int SHORT_BYTES = 96;
  private static final DataType[] TYPES = DataType.values();
  private static final ReduceOp[] OPS = {ReduceOp.SUM, ReduceOp.MAX, ReduceOp.AVG};

  private static @Nullable HostCallWarmUp ofThisProcess; // guarded by the class

  private final int ranks;
  private final boolean makesCalls;

  private HostCallWarmUp(int ranks, boolean makesCalls) {
    super(MIN_ROUNDS, MIN_NANOS, MAX_ROUNDS);
    this.ranks = ranks;
    this.makesCalls = makesCalls;
  }

  /** Runs the init of a communicator of {@code size} ranks. */
  static <T> T during(Config config, int size, Supplier<T> init) {
    return ofThisProcess(config, size).during(init);
  }

  private static synchronized HostCallWarmUp ofThisProcess(Config config, int size) {
    int cores = Runtime.getRuntime().availableProcessors();
    boolean hasCores = cores >= Math.clamp(size, MIN_CORES, USUAL_LOCAL_RANKS);
    // A rank with a GPU makes few host calls. A JFR recording would show those of the warm-up.
    boolean makesCalls = hasCores && size > 1 && config.device().isEmpty() && !Tracer.isRecorded();
    if (ofThisProcess == null || (makesCalls && !ofThisProcess.makesCalls)) {
      ofThisProcess = new HostCallWarmUp(Math.clamp(size, 2, MAX_RANKS), makesCalls);
    }
    return ofThisProcess;
  }

  @Override
  protected void run() {
    Config config =
        quietConfig().set(Settings.TIMEOUT.name(), "").set(Settings.P2P_DISABLE.name(), "").build();
    try (CommunicatorImpl comm = CommunicatorAssembler.loopback(ranks, config)) {
      handleFakeFailure(comm);
      if (makesCalls) {
        makeRounds(comm);
      }
    } catch (JcclException e) {
      // The init hits the same problem and reports it, or else works without the warm-up.
    }
  }

  private void makeRounds(CommunicatorImpl comm) {
    try (Arena arena = Arena.ofConfined()) {
      // Peers that are threads read a buffer in place, unless it is confined.
      MemorySegment staged = arena.allocate(2 * LONG_BYTES);
      MemorySegment zeroCopy = Arena.ofAuto().allocate(2 * LONG_BYTES);
      repeat(
          round -> {
            makeCalls(comm, round % 4 == 3 ? zeroCopy : staged, round);
            pause(comm, round);
            if (round % 64 == 63) {
              handleFakeFailure(comm); // now with a full history of calls
            }
          });
    }
  }

  /**
   * Passes a failure through the code that reports one, without notifying anyone. Loading that code
   * would take half of the time from a peer's death to its exception.
   */
  private static void handleFakeFailure(CommunicatorImpl comm) {
    FailureMessage sent = FailureMessage.of(new RankFailedException(List.of(0), "a warm-up"), 0);
    try {
      FailureMessage received =
          FailureMessage.readFrom(new Frame(Frame.FrameKind.FAILURE, sent).fields());
      comm.flightRecorder().formatRecords(FailureDetector.copyOf(received.exception()));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** Mixes collectives, sizes, types and memory, because C2 leaves out what it has not seen. */
  private void makeCalls(CommunicatorImpl comm, MemorySegment memory, int round) {
    Buffer send = Buffer.of(memory.asSlice(0, LONG_BYTES), DataType.FLOAT32);
    Buffer recv = Buffer.of(memory.asSlice(LONG_BYTES), DataType.FLOAT32);
    Buffer array = Buffer.of(new float[1 + round % 4]);
    Buffer part = send.slice(0, SHORT_BYTES / Float.BYTES);
    Buffer whole = recv.slice(0, ranks * part.count());
    for (int i = 0; i < 4; i++) {
      comm.allReduce(send, recv, ReduceOp.SUM);
      comm.allReduce(array, array, ReduceOp.SUM);
      comm.allReduce(part, part, ReduceOp.SUM);
      comm.allGather(part, whole);
    }
    comm.reduceScatter(whole, part, ReduceOp.SUM);
    comm.allToAll(send.slice(0, whole.count()), whole);
    comm.broadcast(part, part, round % 2);
    comm.barrier();
    Buffer typed = Buffer.of(memory.asSlice(0, LONG_BYTES), TYPES[round % TYPES.length]);
    Buffer few = typed.slice(0, 2);
    comm.group(
        calls -> {
          calls.allReduce(typed, typed, OPS[round / TYPES.length % OPS.length]);
          calls.allReduce(few, few, ReduceOp.SUM);
        });
  }

  /** Every few rounds, a receive waits through the pause, which runs all stages of a wait. */
  private static void pause(CommunicatorImpl comm, int round) {
    if (round % 16 != 1) {
      Polling.sleep(PAUSE_NANOS);
      return;
    }
    Work receive = comm.submit(calls -> calls.recv(Buffer.of(new long[1]), 0));
    Polling.sleep(8 * PAUSE_NANOS);
    comm.send(Buffer.of(new long[1]), 0);
    receive.await();
  }
}
