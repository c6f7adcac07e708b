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
    ProcessRanks.runAlone(Map.of(), StatusServerTest.class, "openAskAndClose");
  }

  static void openAskAndClose() throws Exception {
    List<Communicator> three = Communicator.initAll(3);
    Communicator one = Communicator.initAll(1).getFirst();
    StatusProtocol line = awaitOwnLine();
    line.ask().close();
    try (UnixSocket silent = line.ask()) {
      assertThat(ask(line)).map(response -> response.ranks().size()).containsExactly(3, 1);
      one.close();
      three.getFirst().close();
      assertThat(ask(line).getFirst().ranks())
          .map(StatusResponse.Entry::state)
          .containsExactly("closed", "working", "working");
    }
    three.forEach(Communicator::close);
    assertThat(ownLines()).isEmpty();
    assertThat(Thread.getAllStackTraces().keySet())
        .noneMatch(thread -> thread.getName().matches("jccl-status(-poll)?"));
  }

  @Test
  void anotherUserLearnsNothing() throws Exception {
    try (Communicator _ = Communicator.initAll(1).getFirst()) {
      Process caller =
          asNobody("s.connect(name); print(s.recv(1), flush=True)", awaitOwnLine().name());
      assertThat(caller.inputReader().readLine()).isEqualTo("b''");
      assertThat(ask(awaitOwnLine())).isNotEmpty();
    }
  }

  @Test
  void anotherUserIsNotBelieved() throws Exception {
    StatusProtocol line = new StatusProtocol("jccl-test-" + HostInfo.PID, HostInfo.PID);
    Process impostor =
        asNobody("s.bind(name); s.listen(); print(flush=True); input()", line.name());
    try {
      assertThat(impostor.inputReader().readLine()).isEmpty();
      assertThat(line.ask()).isNull();
    } finally {
      impostor.destroy();
    }
  }

  @Test
  void countThatLiesEndsWithTheBytes() {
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

  private static List<StatusResponse> ask(StatusProtocol line) throws Exception {
    try (UnixSocket socket = line.ask()) {
      UnixSocket.awaitReadable(List.of(socket), 60_000);
      return StatusProtocol.readAnswer(socket);
    }
  }

  private static StatusProtocol awaitOwnLine() throws InterruptedException {
    while (ownLines().isEmpty()) {
      Thread.sleep(10);
    }
    return ownLines().getFirst();
  }

  private static List<StatusProtocol> ownLines() {
    return StatusProtocol.findAll().stream().filter(line -> line.pid() == HostInfo.PID).toList();
  }
}
