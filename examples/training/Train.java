package training;

import io.jccl.Communicator;
import io.jccl.RankFailedException;
import java.io.IOException;
import java.util.Optional;
import java.util.Random;

/**
 * Trains a small network on Fashion-MNIST, with each batch divided among the ranks. It continues
 * when a rank dies, and admits the replacement.
 *
 * <pre>
 * bin/jccl run -n 2 --restart java -cp "$(bin/jccl classpath)" examples/training/Train.java
 * </pre>
 */
final class Train {
  private static final float FIRST_RATE = 0.05f;
  private static final long SEED = 1;

  private final Model model = new Model(new Random(SEED));
  private final int steps;
  private final Images training;
  private final Images test;
  private final Batches batches;

  private Train(Options options) throws IOException {
    steps = options.steps();
    training = Images.training(options.data());
    test = Images.test(options.data());
    batches = new Batches(training.count());
  }

  static void main(String[] args) {
    try {
      new Train(Options.parse(args)).run();
    } catch (IllegalArgumentException | IOException e) {
      System.err.println(e.getMessage());
      System.exit(2);
    }
  }

  private void run() {
    Optional<Communicator> next = Optional.of(Communicator.fromEnvironment());
    while (next.isPresent()) {
      try (Communicator comm = next.get()) {
        next = trainWith(comm);
      }
    }
  }

  /**
   * Trains to the end, or until ranks leave or join. In that case it returns the new communicator.
   */
  private Optional<Communicator> trainWith(Communicator comm) {
    Report report = new Report(model, steps, comm.rank() == 0);
    try {
      Replica replica = new Replica(comm, model);
      report.start(comm.size());
      for (int step = model.steps(); step < steps; step++) {
        replica.step(training, batches.of(step), FIRST_RATE * (steps - step) / steps);
        report.progress();
        Communicator grown = comm.admitReplacements();
        if (grown != null) {
          return Optional.of(grown);
        }
      }
      if (!replica.isIdenticalEverywhere()) {
        throw new IllegalStateException("the ranks' weights differ");
      }
      report.results(replica.accuracy(test), comm.size());
      return Optional.empty();
    } catch (RankFailedException e) {
      System.err.println(e.getMessage());
      return Optional.of(comm.shrink());
    }
  }
}
