package io.jccl.transport;

import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.peers.AdapterRate;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class SocketThreadsTest {
  @ParameterizedTest(name = "{0} cores, {1} ranks, {2} Mbit/s: {3}")
  @CsvSource({
    "2,1,0,0",
    "16,2,0,2",
    "12,8,0,1",
    "192,8,0,4",
    "96,1,10000,0",
    "96,8,50000,0",
    "96,1,25000,2",
    "96,2,100000,3",
    "8,1,400000,2"
  })
  void theDefaultFollowsTheAdapterAndTheCores(int cores, int ranks, int megabits, int threads) {
    assertThat(SocketThreads.defaultThreads(cores, ranks, new AdapterRate(false, megabits, ranks)))
        .isEqualTo(threads);
  }
}
