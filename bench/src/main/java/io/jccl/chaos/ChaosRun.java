package io.jccl.chaos;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import io.jccl.chaos.EventLog.Line;
import io.jccl.chaos.RankEvent.Kind;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.function.IntPredicate;
import java.util.stream.Stream;

/**
 * Coordinates the workers through one plan. It also does what a victim cannot do to itself: it cuts
 * the network, and resumes a stopped process.
 */
final class ChaosRun {
  /** The time limit for JVMs to start, many at once and on a loaded machine. */
  private static final Duration START = Duration.ofSeconds(100);

  /** The time that a run may take in addition to the time-outs that it has to wait for. */
  private static final Duration SLACK = Duration.ofSeconds(30);

  /**
   * A run waits for at most one time-out in the program, and in shrink for two per cut-off rank
   * that could be the leader.
   */
  private static final int MOST_TIMEOUTS = 9;

  private static final long POLL_MILLIS = 100;
  private static final long DUMP_MILLIS = 2_000;

  /** The outcome of a run. The run has passed if there are no violations. */
  record Result(RunPlan plan, List<String> complaints, EventLog log) {
    @Override
    public String toString() {
      return plan + "\n" + String.join("\n", complaints).indent(2) + log;
    }
  }

  private final RunPlan plan;
  private final TestEnvironment environment;
  private final Duration timeout;
  private final long start = System.nanoTime();
  private final List<WorkerProcess> workers = new ArrayList<>();
  private final BlockingQueue<Line> heard = new LinkedBlockingQueue<>();
  private final EventLog log = new EventLog();

  /** Each rank's latest protocol state: READY, then FINISHED, then READY again, or EXITED. */
  private final Kind[] states;

  private boolean cut;

  ChaosRun(RunPlan plan, TestEnvironment environment, Duration timeout) {
    this.plan = plan;
    this.environment = environment;
    this.timeout = timeout;
    states = new Kind[plan.size()];
  }

  Result perform() throws IOException, InterruptedException {
    for (int rank : plan.ranks()) {
      workers.add(crewOf(rank).hire(event -> heard.add(new Line(millis(), rank, event))));
    }
    conduct();
    List<String> complaints = OutcomeChecker.complaints(plan, log);
    plan.ranks().forEach(rank -> crewOf(rank).release(workers.get(rank), complaints.isEmpty()));
    setCutOff(false);
    return new Result(plan, complaints, log);
  }

  private void conduct() throws IOException, InterruptedException {
    if (!await(_ -> true, Kind.READY, START)) {
      return;
    }
    plan.ranks().forEach(rank -> workers.get(rank).tell(plan.seed() + " " + rank + " " + timeout));
    if (plan.sequel() instanceof RunPlan.Sequel.LateReturn) {
      if (!playOut(plan::endsEarly)) {
        return;
      }
      letLateRanksReturn();
    }
    playOut(rank -> !plan.endsEarly(rank));
  }

  /** Waits for some ranks to finish and then to close. Returns whether they did. */
  private boolean playOut(IntPredicate ranks) throws IOException, InterruptedException {
    if (!await(ranks, Kind.SETTLED, SLACK.plus(timeout.multipliedBy(MOST_TIMEOUTS)))) {
      return false;
    }
    handsOf(ranks).forEach(worker -> worker.tell("close"));
    return await(ranks, Kind.READY, SLACK);
  }

  private void letLateRanksReturn() throws IOException, InterruptedException {
    handsOf(plan::endsEarly).forEach(WorkerProcess::close);
    setCutOff(false);
    handsOf(plan::returnsLate).forEach(worker -> worker.tell("return"));
  }

  private Stream<WorkerProcess> handsOf(IntPredicate ranks) {
    return plan.ranks().stream().filter(ranks::test).map(workers::get);
  }

  private void setCutOff(boolean cutOff) throws IOException, InterruptedException {
    if (cut != cutOff) {
      environment.setCutOff(plan.machineOf(plan.fault().victim()), plan.fault().kind(), cutOff);
      cut = cutOff;
    }
  }

  /**
   * Waits for some ranks to reach a state. Returns false if they hang, or if a rank has exited
   * unexpectedly, which could make the others hang.
   */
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

  /**
   * Resumes a stopped victim once the other ranks are done. The signal is repeated, since the
   * victim may not have stopped yet.
   */
  private void wakeVictim(IntPredicate isThrough) {
    int victim = plan.fault().victim();
    if (plan.fault().kind() == Fault.Kind.STOP
        && plan.ranks().stream().allMatch(rank -> rank == victim || isThrough.test(rank))) {
      workers.get(victim).signal(Signal.CONT);
    }
  }

  private void giveUp(IntPredicate hangs) throws IOException, InterruptedException {
    for (int rank : plan.ranks()) {
      if (hangs.test(rank)) {
        log.add(new Line(millis(), rank, new RankEvent(Kind.HUNG, "")));
        workers.get(rank).signal(Signal.QUIT);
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
      workers.forEach(worker -> worker.tell(line.event().text()));
      return;
    }
    if (kind == Kind.EXITED && plan.endsEarly(line.rank()) && states[line.rank()] == Kind.READY) {
      return; // this run has killed the process on purpose
    }
    log.add(line);
    if (kind == Kind.READY || kind == Kind.SETTLED || kind == Kind.EXITED) {
      states[line.rank()] = kind;
    } else if (kind == Kind.STRUCK && plan.fault().kind().cutsOff()) {
      setCutOff(true);
    }
  }

  private WorkerPool crewOf(int rank) {
    return environment.crewOf(plan.machineOf(rank));
  }

  private long millis() {
    return (System.nanoTime() - start) / 1_000_000;
  }
}
