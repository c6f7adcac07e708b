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
record Fault(Kind kind, int victim, Moment moment, int step, int delayMicros) {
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

    private final int share;

    Kind(int share) {
      this.share = share;
    }

    /** Whether peers notice only that the victim does not answer. */
    boolean isSilent() {
      return this == STOP || this == PARTITION;
    }

    /** Whether the fault cuts a machine off from the others. */
    boolean cutsOff() {
      return this == PARTITION || this == RESET;
    }

    private List<Moment> moments() {
      return switch (this) {
        case KILL, STOP -> List.of(Moment.values());
        case ABORT -> List.of(Moment.CALL, Moment.SPLIT, Moment.CLOSE);
        case INTERRUPT, PARTITION, RESET -> List.of(Moment.INIT, Moment.CALL, Moment.SPLIT);
        case MISMATCH, REFUSAL -> List.of(Moment.CALL);
      };
    }
  }

  /** What the victim is doing when the fault is armed, and roughly how long that takes. */
  enum Moment {
    INIT(40_000),
    CALL(10_000),
    SPLIT(30_000),
    CLOSE(2_000);

    private final int micros;

    Moment(int micros) {
      this.micros = micros;
    }
  }

  static Fault draw(SeededRandom random, int size) {
    Kind kind =
        random.pick(
            Arrays.stream(Kind.values())
                .flatMap(each -> Collections.nCopies(each.share, each).stream())
                .toList());
    Moment moment = random.oneIn(3) ? Moment.CALL : random.pick(kind.moments());
    return new Fault(
        kind,
        random.below(size),
        moment,
        moment == Moment.INIT ? 0 : random.between(0, LAST_STEP),
        random.spread(moment.micros / 100, moment.micros));
  }

  /**
   * Whether it may take a time-out to detect the fault. A rank that is lost in init may never have
   * connected.
   */
  boolean needsTimeout() {
    return kind.isSilent() || moment == Moment.INIT;
  }

  boolean comesAt(Moment when, int atStep) {
    return moment == when && step == atStep;
  }

  @Override
  public String toString() {
    return "%s of rank %d, %d us into %s at step %d"
        .formatted(kind, victim, delayMicros, moment, step)
        .toLowerCase(Locale.ROOT);
  }
}
