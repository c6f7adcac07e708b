package io.jccl.chaos;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import io.jccl.chaos.Event.Kind;
import io.jccl.chaos.Transcript.Line;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.function.IntPredicate;
import java.util.stream.Stream;

/** Takes workers through one plan, and does what a victim cannot do to itself. */
final class Run {
  /** For JVMs to start, many at once and on a loaded machine. */
  private static final Duration START = Duration.ofSeconds(100);

  /** What a run may take beyond the time-outs that it has to sit through. */
  private static final Duration SLACK = Duration.ofSeconds(30);

  /** One in the program, and in shrink two for each rank that could lead it and is cut off. */
  private static final int MOST_TIMEOUTS = 9;

  private static final long POLL_MILLIS = 100;
  private static final long DUMP_MILLIS = 2_000;

  /** How a run went. It has passed if there are no complaints. */
  record Result(Plan plan, List<String> complaints, Transcript transcript) {
    @Override
    public String toString() {
      return plan + "\n" + String.join("\n", complaints).indent(2) + transcript;
    }
  }

  private final Plan plan;
  private final Site site;
  private final Duration timeout;
  private final long start = System.nanoTime();
  private final List<Hand> hands = new ArrayList<>();
  private final BlockingQueue<Line> heard = new LinkedBlockingQueue<>();
  private final Transcript transcript = new Transcript();

  /** Each rank's latest step through the protocol: ready, settled, ready again; or exited. */
  private final Kind[] states;

  private boolean cut;

  Run(Plan plan, Site site, Duration timeout) {
    this.plan = plan;
    this.site = site;
    this.timeout = timeout;
    states = new Kind[plan.size()];
  }

  Result perform() throws IOException, InterruptedException {
    for (int rank : plan.ranks()) {
      hands.add(crewOf(rank).hire(event -> heard.add(new Line(millis(), rank, event))));
    }
    conduct();
    List<String> complaints = Judge.complaints(plan, transcript);
    plan.ranks().forEach(rank -> crewOf(rank).release(hands.get(rank), complaints.isEmpty()));
    setCutOff(false);
    return new Result(plan, complaints, transcript);
  }

  private void conduct() throws IOException, InterruptedException {
    if (!await(_ -> true, Kind.READY, START)) {
      return;
    }
    plan.ranks().forEach(rank -> hands.get(rank).tell(plan.seed() + " " + rank + " " + timeout));
    if (plan.sequel() instanceof Plan.Sequel.LateReturn) {
      if (!playOut(plan::endsEarly)) {
        return;
      }
      letLateRanksReturn();
    }
    playOut(rank -> !plan.endsEarly(rank));
  }

  /** Waits for some ranks to settle and then to close. Returns whether they have. */
  private boolean playOut(IntPredicate ranks) throws IOException, InterruptedException {
    if (!await(ranks, Kind.SETTLED, SLACK.plus(timeout.multipliedBy(MOST_TIMEOUTS)))) {
      return false;
    }
    handsOf(ranks).forEach(hand -> hand.tell("close"));
    return await(ranks, Kind.READY, SLACK);
  }

  private void letLateRanksReturn() throws IOException, InterruptedException {
    handsOf(plan::endsEarly).forEach(Hand::close);
    setCutOff(false);
    handsOf(plan::returnsLate).forEach(hand -> hand.tell("return"));
  }

  private Stream<Hand> handsOf(IntPredicate ranks) {
    return plan.ranks().stream().filter(ranks::test).map(hands::get);
  }

  private void setCutOff(boolean cutOff) throws IOException, InterruptedException {
    if (cut != cutOff) {
      site.setCutOff(plan.machineOf(plan.fault().victim()), plan.fault().kind(), cutOff);
      cut = cutOff;
    }
  }

  /** Returns false if ranks hang, or if one has broken off and the others would. */
  private boolean await(IntPredicate ranks, Kind state, Duration patience)
      throws IOException, InterruptedException {
    long limit = millis() + patience.toMillis();
    IntPredicate isThere =
        rank -> !ranks.test(rank) || states[rank] == state || states[rank] == Kind.EXITED;
    while (!plan.ranks().stream().allMatch(isThere::test)) {
      if (plan.ranks().stream()
          .anyMatch(rank -> states[rank] == Kind.EXITED && !plan.kills(rank))) {
        return false;
      }
      if (millis() > limit) {
        giveUp(isThere.negate());
        return false;
      }
      if (ranks.test(plan.fault().victim())) {
        wakeVictim(isThere);
      }
      hear();
    }
    return true;
  }

  /** A stopped rank goes on once the others are through. It may not have stopped yet, so repeat. */
  private void wakeVictim(IntPredicate isThrough) {
    int victim = plan.fault().victim();
    if (plan.fault().kind() == Fault.Kind.STOP
        && plan.ranks().stream().allMatch(rank -> rank == victim || isThrough.test(rank))) {
      hands.get(victim).signal(Signal.CONT);
    }
  }

  private void giveUp(IntPredicate hangs) throws IOException, InterruptedException {
    for (int rank : plan.ranks()) {
      if (hangs.test(rank)) {
        transcript.add(new Line(millis(), rank, new Event(Kind.HUNG, "")));
        hands.get(rank).signal(Signal.QUIT);
      }
    }
    for (long end = millis() + DUMP_MILLIS; millis() < end; ) {
      hear();
    }
  }

  private void hear() throws IOException, InterruptedException {
    Line line = heard.poll(POLL_MILLIS, MILLISECONDS);
    if (line == null) {
      return;
    }
    Kind kind = line.event().kind();
    if (kind == Kind.ID) {
      hands.forEach(hand -> hand.tell(line.event().text()));
      return;
    }
    if (kind == Kind.EXITED && plan.endsEarly(line.rank()) && states[line.rank()] == Kind.READY) {
      return; // this run has ended it
    }
    transcript.add(line);
    if (kind == Kind.READY || kind == Kind.SETTLED || kind == Kind.EXITED) {
      states[line.rank()] = kind;
    } else if (kind == Kind.STRUCK && plan.fault().kind().cutsOff()) {
      setCutOff(true);
    }
  }

  private Crew crewOf(int rank) {
    return site.crewOf(plan.machineOf(rank));
  }

  private long millis() {
    return (System.nanoTime() - start) / 1_000_000;
  }
}
