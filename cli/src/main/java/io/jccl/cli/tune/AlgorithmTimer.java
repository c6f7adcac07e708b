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

/** One rank's means to time any algorithm: a communicator that is forced to each. */
final class AlgorithmTimer implements AutoCloseable {
  static final long GREATEST_BYTES = 16 << 20;

  /**
   * The job's settings that are cleared. The tuning file may be the one to be replaced. Compression
   * and a fixed order change the size or the collective that a call is planned as.
   */
  static final Map<String, String> CLEARED =
      Map.of(
          Settings.ALGO.name(), "",
          Settings.TUNING_FILE.name(), "",
          Settings.COMPRESSION.name(), "",
          Settings.DETERMINISTIC.name(), "");

  private final Map<Algorithm, Communicator> forced = new EnumMap<>(Algorithm.class);
  private final Communicator all = communicator(Algorithm.DOUBLING);
  private final Buffer send = buffer();
  private final Buffer recv = buffer();

  /** For what the ranks tell each other. */
  Communicator all() {
    return all;
  }

  ClusterShape cluster() {
    return ClusterShape.of(((CommunicatorImpl) all).ranksOnEachMachine());
  }

  /** The nearest size that the collective can have. */
  long fit(CallKind kind, long bytes) {
    long unit = (long) Float.BYTES * parts(kind);
    return kind == CallKind.BARRIER ? 0 : Math.max(1, bytes / unit) * unit;
  }

  /** Makes calls in a row. Returns the seconds of one on the slowest rank, the same on all. */
  double time(Algorithm algorithm, CallKind kind, long bytes, int calls) {
    Runnable call = call(communicator(algorithm), kind, bytes / Float.BYTES);
    all.barrier();
    long start = System.nanoTime();
    for (int i = 0; i < calls; i++) {
      call.run();
    }
    return greatest((System.nanoTime() - start) / 1e9 / calls);
  }

  /** The greatest of all ranks' values. */
  double greatest(double own) {
    double[] value = {own};
    all.allReduce(Buffer.of(value), Buffer.of(value), ReduceOp.MAX);
    return value[0];
  }

  @Override
  public void close() {
    forced.values().forEach(Communicator::close);
  }

  private Runnable call(Communicator comm, CallKind kind, long count) {
    Buffer given = send.slice(0, count);
    Buffer result = recv.slice(0, count);
    Buffer givenPart = send.slice(0, count / parts(kind));
    Buffer resultPart = recv.slice(0, count / parts(kind));
    return switch (kind) {
      case ALL_REDUCE -> () -> comm.allReduce(given, result, ReduceOp.SUM);
      case REDUCE -> () -> comm.reduce(given, result, ReduceOp.SUM, 0);
      case REDUCE_SCATTER -> () -> comm.reduceScatter(given, resultPart, ReduceOp.SUM);
      case BROADCAST -> () -> comm.broadcast(given, result, 0);
      case ALL_GATHER -> () -> comm.allGather(givenPart, result);
      case ALL_TO_ALL -> () -> comm.allToAll(given, result);
      case GATHER -> () -> comm.gather(givenPart, result, 0);
      case SCATTER -> () -> comm.scatter(given, resultPart, 0);
      case BARRIER -> comm::barrier;
      default -> throw new IllegalStateException(kind + " has no schedule");
    };
  }

  private int parts(CallKind kind) {
    boolean whole =
        kind == CallKind.ALL_REDUCE || kind == CallKind.REDUCE || kind == CallKind.BROADCAST;
    return whole ? 1 : all.size();
  }

  private Communicator communicator(Algorithm algorithm) {
    return forced.computeIfAbsent(algorithm, AlgorithmTimer::join);
  }

  private static Communicator join(Algorithm algorithm) {
    Config.Builder config = Config.builder();
    CLEARED.forEach(config::set);
    return Communicator.fromEnvironment(
        config.set(Settings.ALGO.name(), algorithm.toString()).build());
  }

  private static Buffer buffer() {
    return Buffer.of(Arena.ofAuto().allocate(GREATEST_BYTES, 64), DataType.FLOAT32);
  }
}
