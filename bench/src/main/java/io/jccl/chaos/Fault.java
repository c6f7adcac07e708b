package io.jccl.chaos;

import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Locale;

/**
 * What befalls which rank, and when.
 *
 * @param step the step of the program at which the moment comes
 * @param delayMicros from the victim's entering that moment to the blow, which may so land later
 */
record Fault(Kind kind, int victim, Moment moment, int step, int delayMicros) {
  private static final int LAST_STEP = 20;

  /** The faults, each with its share of a hundred runs. Those that take a time-out are rarer. */
  enum Kind {
    KILL(33),
    STOP(11),
    ABORT(13),
    INTERRUPT(6),
    /** The victim's machine is cut off, and its packets are dropped. */
    PARTITION(6),
    /** The same by a firewall that resets every connection. */
    RESET(7),
    MISMATCH(14),
    /** The victim catches the exception of a wrong argument, and goes on with its next call. */
    REFUSAL(10);

    private final int share;

    Kind(int share) {
      this.share = share;
    }

    /** Whether peers notice nothing but silence. */
    boolean isSilent() {
      return this == STOP || this == PARTITION;
    }

    /** Whether it cuts a machine off from the others. */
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

  /** What the victim is doing, and about how long that may take. */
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

  /** Whether only a time-out may show it. A rank that is lost in init may never have come. */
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
