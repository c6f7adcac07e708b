package io.jccl.transport;

import io.jccl.DataType;
import io.jccl.memory.HostBuffer;
import java.lang.foreign.MemorySegment;

/**
 * Bytes in order, both ways between two ranks. A message is a header, which is a call's signature
 * and count, and then data whose length both ends know. Nothing here waits, not even for the
 * connection. A link that has ended just stops moving, and the rank's health says why.
 */
public abstract class Link {
  private static final int HEADER_BYTES = 2 * Long.BYTES;

  private final long[] outgoing = new long[2];
  private final long[] incoming = new long[2];
  private final HostBuffer outgoingBuffer = bufferOf(outgoing);
  private final HostBuffer incomingBuffer = bufferOf(incoming);
  private int headerWritten;
  private int headerRead;

  /** Takes up to {@code bytes}, and returns how many. It may hold them back until a flush. */
  public abstract int write(HostBuffer from, long at, int bytes);

  /** Sends what it can of what is held back. Returns whether that was everything. */
  public abstract boolean flush();

  /** Fills in up to {@code bytes}, and returns how many. */
  public abstract int read(HostBuffer into, long at, int bytes);

  /** Opens a message. Call it again until it returns true. */
  public final boolean writeHeader(long signature, long count) {
    outgoing[0] = signature;
    outgoing[1] = count;
    headerWritten += write(outgoingBuffer, headerWritten, HEADER_BYTES - headerWritten);
    boolean whole = headerWritten == HEADER_BYTES;
    headerWritten %= HEADER_BYTES;
    return whole;
  }

  /** Whether the next message's header has come, for {@link #signature} and {@link #count}. */
  public final boolean readHeader() {
    headerRead += read(incomingBuffer, headerRead, HEADER_BYTES - headerRead);
    boolean whole = headerRead == HEADER_BYTES;
    headerRead %= HEADER_BYTES;
    return whole;
  }

  public final long signature() {
    return incoming[0];
  }

  public final long count() {
    return incoming[1];
  }

  private static HostBuffer bufferOf(long[] header) {
    return HostBuffer.of(MemorySegment.ofArray(header), DataType.INT8);
  }
}
