package io.jccl.bootstrap;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;

import io.jccl.Communicator;
import io.jccl.JcclTimeoutException;
import io.jccl.RankFailedException;
import io.jccl.UniqueId;
import io.jccl.net.AuthenticatingListener;
import io.jccl.net.BootstrapHandle;
import io.jccl.net.Connection;
import io.jccl.net.Hello;
import io.jccl.net.Secret;
import io.jccl.settings.Settings;
import io.jccl.testing.LoopbackMachines;
import io.jccl.testing.ProcessRanks;
import io.jccl.testing.TestClock;
import java.nio.channels.Selector;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.BooleanSupplier;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Tests which rank is blamed when a rank, or the bootstrap server itself, is lost during init. */
class BootstrapClientTest {
  private static final Settings SETTINGS = Settings.of(Map.of());

  @Test
  void creatorThatStopsAndThenDiesIsNamed(@TempDir Path folder) throws Exception {
    Path file = folder.resolve("id");
    try (ProcessRanks job =
        ProcessRanks.start(1, getClass(), "createAndJoin", _ -> List.of("env", "ID=" + file))) {
      job.awaitOutput(0, "created");
      String pid = String.valueOf(job.process(0).pid());
      UniqueId id = UniqueId.parse(Files.readString(file));
      try (BootstrapClient client = client(UniqueIdCodec.handle(id, SETTINGS), 2, 3)) {
        pollUntil(client, () -> client.missing().equals(List.of(0)));
        new ProcessBuilder("sh", "-c", "kill -STOP " + pid).start().waitFor();
        pollUntil(client, () -> client.missing().equals(List.of(1)));
        job.process(0).destroyForcibly();
        assertThatExceptionOfType(RankFailedException.class)
            .isThrownBy(() -> pollUntil(client, () -> false))
            .withMessageContaining("rank 1 (pid " + pid)
            .satisfies(e -> assertThat(e.ranks()).containsExactly(1));
      }
    }
  }

  static void createAndJoin() throws Exception {
    UniqueId id = UniqueId.create();
    Files.writeString(Path.of(System.getenv("ID")), id.toString());
    System.out.println("created");
    Communicator.initRank(3, id, 1, LoopbackMachines.config("NCCL_HOSTID=a")).close();
  }

  @Test
  void rankThatNeverReachesTheCreatorBlamesNobody() {
    UniqueId id = UniqueId.create();
    Communicator.initRank(1, id, 0).close();
    assertThatExceptionOfType(JcclTimeoutException.class)
        .isThrownBy(
            () -> Communicator.initRank(3, id, 1, LoopbackMachines.config("JCCL_TIMEOUT=0.8")))
        .withMessageContaining("server could not be reached")
        .satisfies(e -> assertThat(e.ranks()).isEmpty());
  }

  @Test
  void serverDoesNotWaitForARankThatHasDied() throws Exception {
    BootstrapHandle handle = UniqueIdCodec.createHandle(SETTINGS);
    try (BootstrapClient zero = client(handle, 0, 2)) {
      try (BootstrapClient one = client(handle, 1, 2)) {
        pollUntil(one, () -> one.missing().equals(List.of(0)));
      }
      assertThatExceptionOfType(RankFailedException.class)
          .isThrownBy(() -> pollUntil(zero, () -> false))
          .withMessageContainingAll("rank 1 (pid ", "died during init");
    }
    for (int tries = 0; BootstrapServer.servesId(handle); tries++) {
      assertThat(tries).isLessThan(2_000);
      Thread.sleep(10);
    }
  }

  @Test
  void clientReconnectsWhenServerClosesSilently() throws Exception {
    Secret secret = Secret.random();
    AuthenticatingListener listener = AuthenticatingListener.open(SETTINGS);
    AtomicInteger connections = new AtomicInteger();
    try (Selector selector = Selector.open();
        BootstrapClient client =
            client(
                BootstrapHandle.ofCreator(secret, listener.listenAddress(null).routes()), 0, 2)) {
      listener.register(
          selector,
          _ -> secret,
          new Hello("", BootstrapHandle.SERVER_RANK, 0, 0),
          (_, connection) -> {
            connection.close();
            connections.incrementAndGet();
          });
      while (connections.get() < 2) {
        client.poll();
        selector.select(key -> ((Runnable) key.attachment()).run(), 1);
      }
      selector.keys().forEach(key -> Connection.closeQuietly(key.channel()));
    }
  }

  @Test
  void rankThatConnectedWithoutTheServerCanStillNameMissingRanks() throws Exception {
    try (BootstrapClient client =
        client(BootstrapHandle.ofCreator(Secret.random(), List.of()), 0, 2)) {
      client.dismiss();
      // This is longer than a server may stay silent.
      TestClock.advanceMillis(1_100);
      assertThat(client.canNameMissing()).isTrue();
    }
  }

  private static BootstrapClient client(BootstrapHandle handle, int rank, int size) {
    BootstrapClient client = new BootstrapClient(handle, rank, size, SETTINGS);
    client.contribute(_ -> {});
    return client;
  }

  private static void pollUntil(BootstrapClient client, BooleanSupplier done)
      throws InterruptedException {
    for (client.poll(); !done.getAsBoolean(); client.poll()) {
      Thread.sleep(1);
    }
  }
}
