package io.jccl.diagnosis;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.jccl.Communicator;
import io.jccl.os.HostInfo;
import io.jccl.os.UnixSocket;
import io.jccl.testing.ProcessRanks;
import java.io.EOFException;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;

/** Tests the status server. Each test queries only its own process. */
class StatusServerTest {
  @Test
  void oneSocketServesAllCommunicatorsUntilTheLastCloses() throws Exception {
    ProcessRanks.runSingleProcess(Map.of(), StatusServerTest.class, "openAskAndClose");
  }

  static void openAskAndClose() throws Exception {
    List<Communicator> three = Communicator.initAll(3);
    Communicator one = Communicator.initAll(1).getFirst();
    StatusProtocol endpoint = awaitOwnEndpoint();
    endpoint.connect().close();
    try (UnixSocket silent = endpoint.connect()) {
      assertThat(query(endpoint)).map(response -> response.ranks().size()).containsExactly(3, 1);
      one.close();
      three.getFirst().close();
      assertThat(query(endpoint).getFirst().ranks())
          .map(StatusResponse.RankEntry::state)
          .containsExactly("closed", "working", "working");
    }
    three.forEach(Communicator::close);
    assertThat(ownEndpoints()).isEmpty();
    assertThat(Thread.getAllStackTraces().keySet())
        .noneMatch(thread -> thread.getName().matches("jccl-status(-poll)?"));
  }

  @Test
  void anotherUserLearnsNothing() throws Exception {
    try (Communicator _ = Communicator.initAll(1).getFirst()) {
      Process client =
          asNobody("s.connect(name); print(s.recv(1), flush=True)", awaitOwnEndpoint().name());
      assertThat(client.inputReader().readLine()).isEqualTo("b''");
      assertThat(query(awaitOwnEndpoint())).isNotEmpty();
    }
  }

  @Test
  void socketOfAnotherUserIsRejected() throws Exception {
    StatusProtocol endpoint = new StatusProtocol("jccl-test-" + HostInfo.PID, HostInfo.PID);
    Process impostor =
        asNobody("s.bind(name); s.listen(); print(flush=True); input()", endpoint.name());
    try {
      assertThat(impostor.inputReader().readLine()).isEmpty();
      assertThat(endpoint.connect()).isNull();
    } finally {
      impostor.destroy();
    }
  }

  @Test
  void countBeyondTheInputThrowsEof() {
    byte[] bytes = ByteBuffer.allocate(10).putInt(1).putShort((short) 0).putInt(1 << 30).array();
    assertThatThrownBy(() -> StatusResponse.decode(bytes)).isInstanceOf(EOFException.class);
  }

  private static Process asNobody(String python, String name) throws Exception {
    assumeTrue(HostInfo.user() == 0, "needs root, to be another user");
    String prelude =
        "import os, socket, sys; os.setuid(65534); name = '\\0' + sys.argv[1];"
            + " s = socket.socket(socket.AF_UNIX); ";
    return new ProcessBuilder("python3", "-c", prelude + python, name).start();
  }

  private static List<StatusResponse> query(StatusProtocol endpoint) throws Exception {
    try (UnixSocket socket = endpoint.connect()) {
      UnixSocket.awaitReadable(List.of(socket), 60_000);
      return StatusProtocol.readAnswer(socket);
    }
  }

  /** A socket is listed once it is bound, which is before it listens. */
  private static StatusProtocol awaitOwnEndpoint() throws InterruptedException {
    while (ownEndpoints().stream().noneMatch(StatusServerTest::isListening)) {
      Thread.sleep(10);
    }
    return ownEndpoints().getFirst();
  }

  private static boolean isListening(StatusProtocol endpoint) {
    try (UnixSocket socket = endpoint.connect()) {
      return socket != null;
    }
  }

  private static List<StatusProtocol> ownEndpoints() {
    return StatusProtocol.findAll().stream()
        .filter(endpoint -> endpoint.pid() == HostInfo.PID)
        .toList();
  }
}
