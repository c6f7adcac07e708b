package io.jccl.bench;

import static java.nio.charset.StandardCharsets.US_ASCII;

import io.jccl.Communicator;
import io.jccl.DataType;
import io.jccl.UniqueId;
import java.io.IOException;
import java.util.function.UnaryOperator;

/** The side of a {@link Build} that lies in its class loader. */
public final class LoadedBuild implements Build {
  private static final double TURN_SECONDS = 0.0005;

  private final WarmUp warmUp = new WarmUp();

  @Override
  public Bout begin(
      int size, int rank, UnaryOperator<byte[]> fromRankZero, String memory, long bytes)
      throws IOException {
    byte[] id = fromRankZero.apply(rank == 0 ? newId() : new byte[0]);
    Communicator comm = Communicator.initRank(size, UniqueId.parse(new String(id, US_ASCII)), rank);
    Workload workload =
        new Workload(
            Collective.ALL_REDUCE, Memory.valueOf(memory), DataType.FLOAT32, Reduction.SUM);
    Trial trial = new Trial(comm, workload, bytes);
    return new Turns(trial, warmUp.callsIn(TURN_SECONDS, trial));
  }

  private static byte[] newId() {
    return UniqueId.create().toString().getBytes(US_ASCII);
  }

  private record Turns(Trial trial, long calls) implements Bout {
    @Override
    public double turn() {
      return trial.secondsEach(calls);
    }

    @Override
    public void close() {
      try (Communicator comm = trial.comm();
          trial) {
        trial.check();
        comm.barrier();
      }
    }
  }
}
