package io.jccl.schedule;

import static io.jccl.schedule.BlockRange.BufferArea.INPUT;
import static io.jccl.schedule.BlockRange.BufferArea.OUTPUT;
import static io.jccl.schedule.BlockRange.BufferArea.SCRATCH;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.jccl.call.CallKind;
import io.jccl.schedule.Move.MoveKind;
import java.util.List;
import java.util.function.IntFunction;
import java.util.function.UnaryOperator;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

/** Checks that the proof fails for each kind of fault that it is meant to find. */
class ScheduleProofTest {
  private static final BlockRange SOURCE = INPUT.block(0);
  private static final BlockRange RESULT = OUTPUT.block(0);

  @Test
  void findsALostAddend() {
    refuteMutant(
        "has a wrong result",
        call(Algorithm.HALVING, CallKind.ALL_REDUCE, 6),
        move -> move.kind() == MoveKind.REDUCE ? Move.receive(move.peer(), move.into()) : move);
  }

  @Test
  void findsARelayThatDoesNotWaitForItsData() {
    refuteMutant(
        "races within a step",
        call(Algorithm.RING, CallKind.ALL_GATHER, 4),
        move -> move.following(Move.NO_DEPENDENCY));
  }

  @Test
  void findsAnOverwriteOfDataBeingSent() {
    refuteMutant(
        "races within a step",
        call(Algorithm.STAR, CallKind.ALL_REDUCE, 3),
        move -> move.kind() == MoveKind.RECEIVE ? move.following(Move.NO_DEPENDENCY) : move);
  }

  @Test
  void findsAnEmptyMessageThatDoesNotWait() {
    refuteMutant(
        "ends without having heard of all ranks",
        call(Algorithm.TREE, CallKind.BROADCAST, 5),
        move -> move.range().count() == 0 ? move.following(Move.NO_DEPENDENCY) : move);
  }

  @Test
  void findsAWriteToAMissingOutput() {
    refuteMutant(
        "uses a block that the call lacks",
        call(Algorithm.RING, CallKind.REDUCE, 3),
        move ->
            move.into().area() == SCRATCH ? Move.reduce(move.peer(), move.from(), RESULT) : move);
  }

  @Test
  void findsAMessageOfTheWrongLength() {
    refuteMutant(
        "pairs ranges of different lengths",
        call(Algorithm.DOUBLING, CallKind.BROADCAST, 2),
        move -> move.kind() == MoveKind.SEND ? Move.send(BlockRange.EMPTY, move.peer()) : move);
  }

  @Test
  void findsADeadlockOfRanksThatReceiveOnlyAfterSending() {
    refuteAllReduce(
        "deadlocks",
        2,
        rank ->
            List.of(
                Move.send(SOURCE, 1 - rank), Move.reduce(1 - rank, SOURCE, RESULT).following(0)));
  }

  @Test
  void findsRanksThatAddInDifferentOrders() {
    refuteAllReduce(
        "gives ranks different bits",
        3,
        rank ->
            List.of(
                Move.send(SOURCE, (rank + 1) % 3),
                Move.send(SOURCE, (rank + 2) % 3),
                Move.reduce((rank + 1) % 3, SOURCE, RESULT),
                Move.reduce((rank + 2) % 3, RESULT, RESULT).following(2)));
  }

  @Test
  void findsAWriteToTheInput() {
    refuteAllReduce(
        "writes its input",
        2,
        rank -> List.of(rank == 0 ? Move.send(SOURCE, 1) : Move.reduce(0, SOURCE, SOURCE)));
  }

  private static ProofCase call(Algorithm algorithm, CallKind kind, int size) {
    return new ProofCase(algorithm, kind, size, 0, 0);
  }

  private static void refuteMutant(String fault, ProofCase call, UnaryOperator<Move> mutation) {
    List<Schedule> mutants =
        call.schedules().stream()
            .map(
                schedule ->
                    new Schedule(
                        schedule.blocks(),
                        schedule.steps().stream()
                            .map(step -> step.stream().map(mutation).toList())
                            .toList()))
            .toList();
    assertThatThrownBy(() -> ScheduleProof.check(call, mutants, true)).hasMessage(fault);
  }

  private static void refuteAllReduce(String fault, int size, IntFunction<List<Move>> onlyStep) {
    ProofCase call = call(Algorithm.DOUBLING, CallKind.ALL_REDUCE, size);
    List<Schedule> schedules =
        IntStream.range(0, size)
            .mapToObj(r -> new Schedule(1, List.of(onlyStep.apply(r))))
            .toList();
    assertThatThrownBy(() -> ScheduleProof.check(call, schedules, false)).hasMessage(fault);
  }
}
