package io.jccl.net;

import io.jccl.os.UnixSocket;
import java.io.EOFException;
import java.io.IOException;
import org.jspecify.annotations.Nullable;

/** The operations that a {@link Handshake} needs from a connection. Neither method blocks. */
public interface HandshakeChannel {
  void send(byte[] bytes) throws IOException;

  /** Returns exactly {@code length} bytes, or null until all have arrived. Never reads further. */
  byte @Nullable [] receive(int length) throws IOException;

  static HandshakeChannel of(UnixSocket socket) {
    return new HandshakeChannel() {
      @Override
      public void send(byte[] bytes) throws IOException {
        if (!socket.send(bytes, null)) {
          throw new EOFException("the send buffer of a new connection is full");
        }
      }

      @Override
      public byte @Nullable [] receive(int length) throws IOException {
        UnixSocket.SocketMessage message = socket.receive(length);
        if (message != null && message.file() != null) {
          message.file().close();
        }
        return message == null ? null : message.bytes();
      }
    };
  }
}
