package io.jccl.launch;

import java.nio.ByteBuffer;
import java.util.Arrays;

/**
 * Tells a joining rank the size of the growing communicator and its own rank in it.
 *
 * @param id the content of that communicator's id, which is a secret
 */
@SuppressWarnings("ArrayRecordComponent")
public record JoinToken(int size, int rank, byte[] id) {
  private static final int ID_OFFSET = 2 * Integer.BYTES;
  static final int BYTES = ID_OFFSET + 128;

  byte[] toBytes() {
    return ByteBuffer.allocate(BYTES).putInt(size).putInt(rank).put(id).array();
  }

  static JoinToken of(byte[] bytes) {
    ByteBuffer fields = ByteBuffer.wrap(bytes);
    return new JoinToken(
        fields.getInt(), fields.getInt(), Arrays.copyOfRange(bytes, ID_OFFSET, BYTES));
  }
}
