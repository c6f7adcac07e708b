package io.jccl.peers;

import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.bootstrap.Bootstrap;
import io.jccl.bootstrap.BootstrapRequest;
import io.jccl.bootstrap.InitDeadline;
import io.jccl.bootstrap.UniqueIdCodec;
import io.jccl.memory.Region;
import io.jccl.net.BootstrapHandle;
import io.jccl.net.NearestAdapters;
import io.jccl.os.MemoryFile;
import io.jccl.settings.Settings;
import io.jccl.testing.ThreadRanks;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.stream.Stream;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class LocalMessageTest {
  /** More messages than a socket has room for. */
  private static final int COUNT = 600;

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void messagesArriveInOrderAndOutliveTheSendersFile(boolean bySocket) throws Exception {
    long filesBefore = memoryFiles();
    List<LocalPeers> ranks = bySocket ? bootstrapTwoRanks() : ThreadPeers.create(List.of(0, 1), 0);
    BlockingQueue<LocalMessage> arrived = new LinkedBlockingQueue<>();
    for (long i = 0; i < COUNT; i++) {
      if (i == COUNT / 2) {
        ranks
            .get(0)
            .setReceiver((localRank, message) -> arrived.add(localRank == 1 ? message : null));
      }
      try (Region region = Region.shared(8)) {
        region.memory().set(JAVA_LONG, 0, i);
        ranks.get(1).send(0, new LocalMessage(words(i), i % 3 == 0 ? region.file() : null));
        // Rank 1 never receives these.
        ranks.get(0).send(1, new LocalMessage(words(i), i == 0 ? region.file() : null));
      }
    }
    for (long i = 0; i < COUNT; i++) {
      try (LocalMessage message = arrived.take()) {
        assertThat(message.words()).isEqualTo(words(i));
        assertThat(message.file() != null).isEqualTo(i % 3 == 0);
        if (message.file() != null) {
          try (Region region = Region.mapping(MemoryFile.adopt(message.file().descriptor()))) {
            assertThat(region.memory().get(JAVA_LONG, 0)).isEqualTo(i);
          }
        }
      }
    }
    ranks.forEach(LocalPeers::close);
    assertThat(memoryFiles()).isLessThanOrEqualTo(filesBefore);
  }

  private static List<Long> words(long i) {
    return Collections.nCopies(1 + (int) (i % LocalMessage.MAX_WORDS), -i);
  }

  private static List<LocalPeers> bootstrapTwoRanks() {
    Settings settings = Settings.of(Map.of());
    BootstrapHandle handle = UniqueIdCodec.createHandle(settings);
    LocalPeers[] localPeers = new LocalPeers[2];
    ThreadRanks.runThreads(
        2,
        rank -> {
          InitDeadline deadline = new InitDeadline(Duration.ofSeconds(60), () -> {});
          BootstrapRequest self =
              new BootstrapRequest(
                  handle,
                  rank,
                  2,
                  -1,
                  null,
                  settings,
                  null,
                  () -> NearestAdapters.NONE,
                  () -> PluginOffer.NONE,
                  true,
                  List::of,
                  _ -> 0,
                  deadline);
          localPeers[rank] = Bootstrap.run(self, () -> false).localPeers();
        });
    return List.of(localPeers);
  }

  private static long memoryFiles() throws IOException {
    try (Stream<Path> open = Files.list(Path.of("/proc/self/fd"))) {
      return open.filter(LocalMessageTest::isMemoryFile).count();
    }
  }

  private static boolean isMemoryFile(Path link) {
    try {
      return Files.readSymbolicLink(link).toString().startsWith("/memfd:jccl");
    } catch (IOException closedMeanwhile) {
      return false;
    }
  }
}
