package io.jccl.bench;

import io.jccl.Communicator;
import io.jccl.bench.Build.Bout;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Locale;

/**
 * One rank of a job that times this build of the library against the jar in its argument. Each line
 * of standard input, {@code MEMORY BYTES}, asks for a bout. The answer has both builds'
 * microseconds a call, and the median ratio of neighbouring turns.
 */
final class Duel {
  private static final int FEWEST_TURNS = 5;
  private static final int MOST_TURNS = 101;
  private static final double MOST_SECONDS = 0.2;

  private final Communicator referee;
  private final Build ours;
  private final Build other;

  private Duel(Communicator referee, Build ours, Build other) {
    this.referee = referee;
    this.ours = ours;
    this.other = other;
  }

  static void main(String[] arguments) throws IOException, ReflectiveOperationException {
    Build ours = Build.load(Build.jarOf(Communicator.class));
    Build other = Build.load(Path.of(arguments[0]).toUri().toURL());
    try (Communicator referee = Communicator.fromEnvironment()) {
      Duel duel = new Duel(referee, ours, other);
      for (String line = IO.readln(); line != null; line = IO.readln()) {
        String[] words = line.toUpperCase(Locale.ROOT).split(" ", 2);
        duel.fight(words[0], Long.parseLong(words[1]));
        Report.end();
      }
    }
  }

  private void fight(String memory, long bytes) throws IOException {
    try (Bout ourBout = begin(ours, memory, bytes);
        Bout otherBout = begin(other, memory, bytes)) {
      double each = ourBout.turn() + otherBout.turn();
      int turns = Math.clamp((long) (MOST_SECONDS / each), FEWEST_TURNS, MOST_TURNS);
      double[] ourTimes = new double[turns];
      double[] otherTimes = new double[turns];
      double[] ratios = new double[turns];
      for (int i = 0; i < turns; i++) {
        ourTimes[i] = ourBout.turn();
        otherTimes[i] = otherBout.turn();
        ratios[i] = ourTimes[i] / otherTimes[i];
      }
      Report.line("this", 1e6 * Report.median(ourTimes));
      Report.line("other", 1e6 * Report.median(otherTimes));
      Report.line("ratio", Report.median(ratios));
    }
  }

  private Bout begin(Build build, String memory, long bytes) throws IOException {
    return build.begin(
        referee.size(), referee.rank(), id -> referee.broadcastBytes(id, 0), memory, bytes);
  }
}
