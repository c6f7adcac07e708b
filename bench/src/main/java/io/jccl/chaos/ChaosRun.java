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
  private static final Duration START_TIMEOUT = Duration.ofSeconds(100);

  /** The time that a run may take in addition to the time-outs that it has to wait for. */
  private static final Duration SLACK = Duration.ofSeconds(30);

  /**
   * A run waits for at most one time-out in the program, and in shrink for two per cut-off rank
   * that could be the leader.
   */
  private static final int MAX_TIMEOUTS = 9;

  private static final long POLL_MILLIS = 100;
  private static final long THREAD_DUMP_MILLIS = 2_000;

  /** The outcome of a run. The run has passed if there are no violations. */
  record Result(RunPlan plan, List<String> violations, EventLog log) {
    @Override
    public String toString() {
      return plan + "\n" + String.join("\n", violations).indent(2) + log;
    }
  }

  private final RunPlan plan;
  private final TestEnvironment environment;
  private final Duration timeout;
  private final long startNanos = System.nanoTime();
  private final List<WorkerProcess> workers = new ArrayList<>();
  private final BlockingQueue<Line> events = new LinkedBlockingQueue<>();
  private final EventLog log = new EventLog();

  /** Each rank's latest protocol state: READY, then FINISHED, then READY again, or EXITED. */
  private final Kind[] states;

  private boolean isCutOff;

  ChaosRun(RunPlan plan, TestEnvironment environment, Duration timeout) {
    this.plan = plan;
    this.environment = environment;
    this.timeout = timeout;
    states = new Kind[plan.size()];
  }

  Result execute() throws IOException, InterruptedException {
    for (int rank : plan.ranks()) {
      workers.add(
          poolOf(rank).acquire(event -> events.add(new Line(elapsedMillis(), rank, event))));
    }
    coordinate();
    List<String> violations = OutcomeChecker.violations(plan, log);
    plan.ranks().forEach(rank -> poolOf(rank).release(workers.get(rank), violations.isEmpty()));
    setCutOff(false);
    return new Result(plan, violations, log);
  }

  private void coordinate() throws IOException, InterruptedException {
    if (!await(_ -> true, Kind.READY, START_TIMEOUT)) {
      return;
    }
    plan.ranks().forEach(rank -> workers.get(rank).send(plan.seed() + " " + rank + " " + timeout));
    if (plan.followUp() instanceof RunPlan.FollowUp.LateReturn) {
      if (!finishAndClose(plan::endsEarly)) {
        return;
      }
      letLateRanksReturn();
    }
    finishAndClose(rank -> !plan.endsEarly(rank));
  }

  /** Waits for some ranks to finish and then to close. Returns whether they did. */
  private boolean finishAndClose(IntPredicate ranks) throws IOException, InterruptedException {
    if (!await(ranks, Kind.FINISHED, SLACK.plus(timeout.multipliedBy(MAX_TIMEOUTS)))) {
      return false;
    }
    workersOf(ranks).forEach(worker -> worker.send("close"));
    return await(ranks, Kind.READY, SLACK);
  }

  private void letLateRanksReturn() throws IOException, InterruptedException {
    workersOf(plan::endsEarly).forEach(WorkerProcess::close);
    setCutOff(false);
    workersOf(plan::returnsLate).forEach(worker -> worker.send("return"));
  }

  private Stream<WorkerProcess> workersOf(IntPredicate ranks) {
    return plan.ranks().stream().filter(ranks::test).map(workers::get);
  }

  private void setCutOff(boolean cutOff) throws IOException, InterruptedException {
    if (isCutOff != cutOff) {
      environment.setCutOff(plan.machineOf(plan.fault().victim()), plan.fault().kind(), cutOff);
      isCutOff = cutOff;
    }
  }

  /**
   * Waits for some ranks to reach a state. Returns false if they hang, or if a rank has exited
   * unexpectedly, which could make the others hang.
   */
  private boolean await(IntPredicate ranks, Kind state, Duration timeLimit)
      throws IOException, InterruptedException {
    long deadlineMillis = elapsedMillis() + timeLimit.toMillis();
    IntPredicate hasReachedState =
        rank -> !ranks.test(rank) || states[rank] == state || states[rank] == Kind.EXITED;
    while (!plan.ranks().stream().allMatch(hasReachedState::test)) {
      if (plan.ranks().stream()
          .anyMatch(rank -> states[rank] == Kind.EXITED && !plan.kills(rank))) {
        return false;
      }
      if (elapsedMillis() > deadlineMillis) {
        reportHangs(hasReachedState.negate());
        return false;
      }
      if (ranks.test(plan.fault().victim())) {
        resumeVictim(hasReachedState);
      }
      handleNextEvent();
    }
    return true;
  }

  /**
   * Resumes a stopped victim once the other ranks are done. The signal is repeated, since the
   * victim may not have stopped yet.
   */
  private void resumeVictim(IntPredicate isDone) {
    int victim = plan.fault().victim();
    if (plan.fault().kind() == Fault.Kind.STOP
        && plan.ranks().stream().allMatch(rank -> rank == victim || isDone.test(rank))) {
      workers.get(victim).signal(Signal.CONT);
    }
  }

  private void reportHangs(IntPredicate hangs) throws IOException, InterruptedException {
    for (int rank : plan.ranks()) {
      if (hangs.test(rank)) {
        log.add(new Line(elapsedMillis(), rank, new RankEvent(Kind.HUNG, "")));
        workers.get(rank).signal(Signal.QUIT);
      }
    }
    for (long end = elapsedMillis() + THREAD_DUMP_MILLIS; elapsedMillis() < end; ) {
      handleNextEvent();
    }
  }

  private void handleNextEvent() throws IOException, InterruptedException {
    Line line = events.poll(POLL_MILLIS, MILLISECONDS);
    if (line == null) {
      return;
    }
    Kind kind = line.event().kind();
    if (kind == Kind.ID) {
      workers.forEach(worker -> worker.send(line.event().text()));
      return;
    }
    if (kind == Kind.EXITED && plan.endsEarly(line.rank()) && states[line.rank()] == Kind.READY) {
      return; // this run has killed the process on purpose
    }
    log.add(line);
    if (kind == Kind.READY || kind == Kind.FINISHED || kind == Kind.EXITED) {
      states[line.rank()] = kind;
    } else if (kind == Kind.INJECTED && plan.fault().kind().cutsOff()) {
      setCutOff(true);
    }
  }

  private WorkerPool poolOf(int rank) {
    return environment.poolOf(plan.machineOf(rank));
  }

  private long elapsedMillis() {
    return (System.nanoTime() - startNanos) / 1_000_000;
  }
}
