package io.jccl.chaos;

import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Locale;

/**
 * A planned fault: its kind, the rank that it hits, and when.
 *
 * @param step the step of the program at which the phase begins
 * @param delayMicros the delay from the victim's entering the phase to the fault, which may
 *     therefore hit a later phase
 */
record Fault(Kind kind, int victim, Phase phase, int step, int delayMicros) {
  private static final int LAST_STEP = 20;

  /**
   * The kinds of fault, each with its percentage of the runs. Those that need a time-out are rarer.
   */
  enum Kind {
    KILL(33),
    STOP(11),
    ABORT(13),
    INTERRUPT(6),
    /** The victim's machine is cut off, and its packets are dropped. */
    PARTITION(6),
    /** The victim's machine is cut off by a firewall that resets every connection. */
    RESET(7),
    MISMATCH(14),
    /** The victim catches the exception of a wrong argument, and goes on with its next call. */
    REFUSAL(10);

    private final int percent;

    Kind(int percent) {
      this.percent = percent;
    }

    /** Whether peers notice only that the victim does not answer. */
    boolean isSilent() {
      return this == STOP || this == PARTITION;
    }

    /** Whether the fault cuts a machine off from the others. */
    boolean cutsOff() {
      return this == PARTITION || this == RESET;
    }

    private List<Phase> phases() {
      return switch (this) {
        case KILL, STOP -> List.of(Phase.values());
        case ABORT -> List.of(Phase.CALL, Phase.SPLIT, Phase.CLOSE);
        case INTERRUPT, PARTITION, RESET -> List.of(Phase.INIT, Phase.CALL, Phase.SPLIT);
        case MISMATCH, REFUSAL -> List.of(Phase.CALL);
      };
    }
  }

  /** What the victim is doing when the fault is armed, and roughly how long that takes. */
  enum Phase {
    INIT(40_000),
    CALL(10_000),
    SPLIT(30_000),
    CLOSE(2_000);

    private final int micros;

    Phase(int micros) {
      this.micros = micros;
    }
  }

  static Fault draw(SeededRandom random, int size) {
    Kind kind =
        random.pick(
            Arrays.stream(Kind.values())
                .flatMap(each -> Collections.nCopies(each.percent, each).stream())
                .toList());
    Phase phase = random.oneIn(3) ? Phase.CALL : random.pick(kind.phases());
    return new Fault(
        kind,
        random.below(size),
        phase,
        phase == Phase.INIT ? 0 : random.between(0, LAST_STEP),
        random.logUniform(phase.micros / 100, phase.micros));
  }

  /**
   * Whether it may take a time-out to detect the fault. A rank that is lost in init may never have
   * connected.
   */
  boolean needsTimeout() {
    return kind.isSilent() || phase == Phase.INIT;
  }

  boolean isPlannedAt(Phase atPhase, int atStep) {
    return phase == atPhase && step == atStep;
  }

  @Override
  public String toString() {
    return "%s of rank %d, %d us into %s at step %d"
        .formatted(kind, victim, delayMicros, phase, step)
        .toLowerCase(Locale.ROOT);
  }
}
