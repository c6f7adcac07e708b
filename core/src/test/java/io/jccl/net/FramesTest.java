package io.jccl.net;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.jccl.bootstrap.BootstrapClient;
import io.jccl.bootstrap.UniqueIdCodec;
import io.jccl.settings.Settings;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;
import org.junit.jupiter.api.Test;

/** Checks that the decoders of network input reject damaged data, and never crash or hang. */
class FramesTest {
  private static final FailureMessage FAILURE =
      new FailureMessage(FailureMessage.FailureKind.TIMEOUT, List.of(3), "too late");

  /** Feeds bytes to a connection, and decodes frames until it throws. Returns the frame count. */
  private static int framesIn(ServerSocketChannel listener, byte[] bytes) throws IOException {
    try (SocketChannel sender = SocketChannel.open(listener.getLocalAddress());
        Connection connection = new Connection(listener.accept())) {
      sender.write(ByteBuffer.wrap(bytes));
      sender.shutdownOutput();
      int[] frames = {0};
      assertThatThrownBy(
              () -> {
                while (true) {
                  Frame frame = connection.next();
                  if (frame != null) {
                    assertThat(frame.body().length).isLessThanOrEqualTo(Frame.MAX_BYTES);
                    frames[0]++;
                  }
                }
              })
          .isInstanceOf(IOException.class);
      return frames[0];
    }
  }

  @Test
  void randomAndTruncatedFramesAreRefused() throws Exception {
    try (ServerSocketChannel listener = ServerSocketChannel.open()) {
      listener.bind(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0));
      byte[] whole = new Frame(Frame.FrameKind.FAILURE, FAILURE).encoded();
      for (int length = 0; length <= whole.length; length++) {
        assertThat(framesIn(listener, Arrays.copyOf(whole, length)))
            .isEqualTo(length / whole.length);
      }
      SplittableRandom random = new SplittableRandom(1);
      for (int i = 0; i < 300; i++) {
        byte[] noise = new byte[3 + random.nextInt(3000)];
        random.nextBytes(noise);
        noise[0] = (byte) (noise[0] % 8); // so that most have a valid kind
        noise[1] = (byte) (noise[1] >> i % 8);
        framesIn(listener, noise);
      }
    }
  }

  @Test
  void damagedBodiesAreRefused() throws Exception {
    ListenAddress listenAddress =
        new ListenAddress(
            1, 3, 2, List.of(InetAddress.ofLiteral("::1"), InetAddress.ofLiteral("10.0.0.1")));
    assertThat(ListenAddress.readFrom(new Frame(Frame.FrameKind.PEER_INFO, listenAddress).fields()))
        .isEqualTo(listenAddress);
    assertThat(FailureMessage.readFrom(new Frame(Frame.FrameKind.FAILURE, FAILURE).fields()))
        .isEqualTo(FAILURE);
    SplittableRandom random = new SplittableRandom(2);
    for (int i = 0; i < 4000; i++) {
      byte[] body = (i % 2 == 0 ? listenAddress : FAILURE).toBytes();
      body[random.nextInt(body.length)] = (byte) random.nextInt();
      Frame frame =
          new Frame(
              Frame.FrameKind.PEER_INFO, Arrays.copyOf(body, 1 + random.nextInt(body.length)));
      for (Throwable thrown :
          Arrays.asList(
              catchThrowable(() -> ListenAddress.readFrom(frame.fields())),
              catchThrowable(() -> FailureMessage.readFrom(frame.fields())))) {
        assertThat(thrown == null || thrown instanceof IOException).as("%s", thrown).isTrue();
      }
    }
  }

  @Test
  void serverReportsAVersionMismatch() throws Exception {
    BootstrapHandle handle = UniqueIdCodec.createHandle(Settings.of(Map.of()));
    Hello newer = new Hello(handle.listenerName(BootstrapHandle.SERVER_RANK), 1, 2, 0, "9.9");
    Connector connector =
        new Connector(
            handle.addresses(),
            handle.secret(),
            newer,
            new Connector.RetryPolicy(0, 0, 0, false),
            null);
    Connection connection;
    while ((connection = connector.poll()) == null) {
      Thread.sleep(1);
    }
    try (Connection open = connection) {
      open.post(new Frame(Frame.FrameKind.PEER_INFO));
      Frame answer;
      while ((answer = open.next()) == null) {
        Thread.sleep(1);
      }
      assertThat(FailureMessage.readFrom(answer.fields()).text())
          .contains("same version", "rank 1 has 9.9");
    }
  }

  @Test
  void clientOfAnotherJobIsRejected() {
    BootstrapHandle ours = UniqueIdCodec.createHandle(Settings.of(Map.of()));
    BootstrapHandle theirs = BootstrapHandle.ofCreator(Secret.random(), ours.addresses());
    Hello hello = new Hello(theirs.listenerName(BootstrapHandle.SERVER_RANK), 0, 2, 0);
    Connector connector =
        new Connector(
            theirs.addresses(),
            theirs.secret(),
            hello,
            new Connector.RetryPolicy(0, 0, 0, false),
            null);
    assertThatThrownBy(
            () -> {
              while (connector.poll() == null) {
                Thread.sleep(1);
              }
            })
        .hasMessageContaining("it hung up");
    BootstrapClient.endSession(ours);
  }
}
