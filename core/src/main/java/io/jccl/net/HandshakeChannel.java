package io.jccl.net;

import io.jccl.os.UnixSocket;
import java.io.EOFException;
import java.io.IOException;
import org.jspecify.annotations.Nullable;

/** What a {@link Handshake} needs of a connection. Neither method waits. */
public interface HandshakeChannel {
  void send(byte[] bytes) throws IOException;

  /** Exactly {@code length} bytes, or null if they have not all come. Reads nothing beyond. */
  byte @Nullable [] receive(int length) throws IOException;

  static HandshakeChannel of(UnixSocket socket) {
    return new HandshakeChannel() {
      @Override
      public void send(byte[] bytes) throws IOException {
        if (!socket.send(bytes, null)) {
          throw new EOFException("no room in a new connection");
        }
      }

      @Override
      public byte @Nullable [] receive(int length) throws IOException {
        UnixSocket.Message message = socket.receive(length);
        if (message != null && message.file() != null) {
          message.file().close();
        }
        return message == null ? null : message.bytes();
      }
    };
  }
}
