package io.jccl.peers;

import static java.util.stream.Collectors.joining;
import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.net.ConnectionManager;
import io.jccl.net.ConnectionManager.ConnectionId;
import io.jccl.net.ConnectionManager.LinkOwner;
import io.jccl.net.NearestAdapters;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * Checks the assignment of adapters to ranks. A rank is written as the letters of its nearest
 * adapters, followed by its GPU's index.
 */
class RailsTest {
  /** Returns the rails of two such machines, whose ranks alternate. */
  private static Rails twoMachines(String machine) {
    List<NearestAdapters> ranks =
        Stream.of(machine.split(" ", -1))
            .map(
                rank ->
                    new NearestAdapters(
                        rank.chars()
                            .filter(Character::isLetter)
                            .mapToObj(Character::toString)
                            .toList(),
                        Integer.parseInt(rank.replaceAll("\\D", "")),
                        0))
            .toList();
    return new Rails(new RankLayout(2 * ranks.size(), rank -> rank % 2), r -> ranks.get(r / 2));
  }

  @ParameterizedTest
  @CsvSource({
    "a0 b0 c0 d0,             abcd, 1", // Each GPU has one nearest adapter.
    "ab0 ab1 cd0 cd1,         abcd, 1", // Two GPUs and two adapters share a switch.
    "ab0 ab0 cd0 cd0,         abcd, 1", // So they do, but each process sees only its own GPU.
    "abcd0 abcd0 abcd0 abcd0, abcd, 1", // The topology is unknown.
    "ab0 ab1 ab2 ab3,         abab, 2",
    "ab0 ab2 ab4 ab6,         abab, 2",
    "abcd2,                   c,    1", // Other communicators have the other GPUs.
    "abcd1 abcd3,             bd,   1",
    "0 0 0,                   ---,  3"
  })
  void ranksSpreadEvenlyAndAlikeOnAllMachines(String machine, String expected, int sharing) {
    Rails rails = twoMachines(machine);
    for (int rank = 0; rank < 2 * expected.length(); rank++) {
      assertThat(rails.of(rank).orElse("-")).isEqualTo("" + expected.charAt(rank / 2));
      assertThat(rails.ranksSharingWith(rank)).isEqualTo(sharing);
    }
  }

  private static String adaptersOfRankZero(String machine, int firstTag) {
    return IntStream.range(firstTag, firstTag + 4)
        .mapToObj(tag -> twoMachines(machine).of(0, new ConnectionId(1, tag, true)).orElseThrow())
        .collect(joining());
  }

  @Test
  void onlyHostChannelsLeaveTheRailAndOnlyForSpareAdapters() {
    int channels = ConnectionManager.FIRST_CHANNEL_TAG;
    assertThat(adaptersOfRankZero("abcd0", LinkOwner.PROXY.firstTag)).isEqualTo("aaaa");
    assertThat(adaptersOfRankZero("abcd0", channels)).isEqualTo("abcd");
    assertThat(adaptersOfRankZero("abcd0 abcd0", channels)).isEqualTo("acac");
    assertThat(adaptersOfRankZero("ab0 ab0 ab0", channels)).isEqualTo("aaaa");
  }
}
