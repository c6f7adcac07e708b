package io.jccl.cuda.connect;

import static io.jccl.cuda.connect.PollSchedule.ACTIVE_NANOS;
import static io.jccl.cuda.connect.PollSchedule.IDLE_POLLS_PER_ROUND;
import static org.assertj.core.api.Assertions.assertThat;

import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.stream.IntStream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

class PollScheduleTest {
  private static final int CONNECTIONS = 100 * IDLE_POLLS_PER_ROUND;

  private final Set<Integer> moving = new HashSet<>();
  private final List<Integer> polled = new ArrayList<>();
  private final PollSchedule<Integer> schedule =
      new PollSchedule<>(connection -> polled.add(connection) && moving.remove(connection));

  @BeforeEach
  void addConnections() {
    IntStream.range(0, CONNECTIONS).forEach(schedule::add);
  }

  private List<Integer> round(long now, boolean includesAll) {
    polled.clear();
    int before = moving.size();
    assertThat(schedule.pollRound(now, includesAll)).isEqualTo(moving.size() < before);
    return polled;
  }

  @Test
  void idleConnectionsTakeTurns() {
    Set<Integer> seen = new HashSet<>();
    for (int i = 0; i < 100; i++) {
      assertThat(round(0, false)).hasSize(IDLE_POLLS_PER_ROUND);
      seen.addAll(polled);
    }
    assertThat(seen).hasSize(CONNECTIONS);
  }

  @Test
  void aConnectionIsInEveryRoundUntilItHasLongBeenIdle() {
    moving.addAll(List.of(700, 900));
    assertThat(round(0, true)).hasSize(CONNECTIONS).doesNotHaveDuplicates();
    moving.add(900);
    assertThat(round(ACTIVE_NANOS, false)).contains(700, 900);
    round(ACTIVE_NANOS + 1, false);
    assertThat(round(ACTIVE_NANOS + 2, false)).contains(900).doesNotContain(700);
  }
}
