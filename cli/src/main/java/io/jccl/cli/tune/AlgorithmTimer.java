package io.jccl.cli.tune;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.Config;
import io.jccl.DataType;
import io.jccl.ReduceOp;
import io.jccl.call.CallKind;
import io.jccl.communicator.CommunicatorImpl;
import io.jccl.plan.ClusterShape;
import io.jccl.schedule.Algorithm;
import io.jccl.settings.Settings;
import java.lang.foreign.Arena;
import java.util.EnumMap;
import java.util.Map;

/**
 * Times algorithms on one rank. Each algorithm has its own communicator, on which NCCL_ALGO forces
 * it.
 */
final class AlgorithmTimer implements AutoCloseable {
  static final long MAX_BYTES = 16 << 20;

  /**
   * The user's settings that are cleared while tuning. The tuning file may be the one that is about
   * to be replaced. Compression and deterministic reduction change the size or the collective for
   * which a call is planned.
   */
  static final Map<String, String> CLEARED_SETTINGS =
      Map.of(
          Settings.ALGO.name(), "",
          Settings.TUNING_FILE.name(), "",
          Settings.COMPRESSION.name(), "",
          Settings.DETERMINISTIC.name(), "");

  private final Map<Algorithm, Communicator> communicators = new EnumMap<>(Algorithm.class);
  private final Communicator control = communicator(Algorithm.DOUBLING);
  private final Buffer send = buffer();
  private final Buffer recv = buffer();

  /** Returns the communicator on which the ranks synchronize and exchange times. */
  Communicator control() {
    return control;
  }

  ClusterShape cluster() {
    return ClusterShape.of(((CommunicatorImpl) control).ranksOnEachMachine());
  }

  /** Rounds a size to one that is valid for the collective. */
  long roundSize(CallKind kind, long bytes) {
    long unit = (long) Float.BYTES * parts(kind);
    return kind == CallKind.BARRIER ? 0 : Math.max(1, bytes / unit) * unit;
  }

  /**
   * Makes consecutive calls. Returns the seconds per call on the slowest rank; all ranks get the
   * same value.
   */
  double time(Algorithm algorithm, CallKind kind, long bytes, int calls) {
    Runnable call = call(communicator(algorithm), kind, bytes / Float.BYTES);
    control.barrier();
    long start = System.nanoTime();
    for (int i = 0; i < calls; i++) {
      call.run();
    }
    return maxOverRanks((System.nanoTime() - start) / 1e9 / calls);
  }

  /** Returns the maximum of all ranks' values. */
  double maxOverRanks(double local) {
    double[] value = {local};
    control.allReduce(Buffer.of(value), Buffer.of(value), ReduceOp.MAX);
    return value[0];
  }

  @Override
  public void close() {
    communicators.values().forEach(Communicator::close);
  }

  private Runnable call(Communicator comm, CallKind kind, long count) {
    Buffer input = send.slice(0, count);
    Buffer result = recv.slice(0, count);
    Buffer inputPart = send.slice(0, count / parts(kind));
    Buffer resultPart = recv.slice(0, count / parts(kind));
    return switch (kind) {
      case ALL_REDUCE -> () -> comm.allReduce(input, result, ReduceOp.SUM);
      case REDUCE -> () -> comm.reduce(input, result, ReduceOp.SUM, 0);
      case REDUCE_SCATTER -> () -> comm.reduceScatter(input, resultPart, ReduceOp.SUM);
      case BROADCAST -> () -> comm.broadcast(input, result, 0);
      case ALL_GATHER -> () -> comm.allGather(inputPart, result);
      case ALL_TO_ALL -> () -> comm.allToAll(input, result);
      case GATHER -> () -> comm.gather(inputPart, result, 0);
      case SCATTER -> () -> comm.scatter(input, resultPart, 0);
      case BARRIER -> comm::barrier;
      default -> throw new IllegalStateException(kind + " has no schedule");
    };
  }

  private int parts(CallKind kind) {
    boolean whole =
        kind == CallKind.ALL_REDUCE || kind == CallKind.REDUCE || kind == CallKind.BROADCAST;
    return whole ? 1 : control.size();
  }

  private Communicator communicator(Algorithm algorithm) {
    return communicators.computeIfAbsent(algorithm, AlgorithmTimer::join);
  }

  private static Communicator join(Algorithm algorithm) {
    Config.Builder config = Config.builder();
    CLEARED_SETTINGS.forEach(config::set);
    return Communicator.fromEnvironment(
        config.set(Settings.ALGO.name(), algorithm.toString()).build());
  }

  private static Buffer buffer() {
    return Buffer.of(Arena.ofAuto().allocate(MAX_BYTES, 64), DataType.FLOAT32);
  }
}
