package io.jccl.net;

import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.DataInput;
import java.io.DataInputStream;
import java.io.DataOutput;
import java.io.DataOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.ProtocolException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * A control message between authenticated ranks. On the wire it consists of its kind, its body's
 * length, and the body.
 */
@SuppressWarnings("ArrayRecordComponent")
public record Frame(FrameKind kind, byte[] body) {
  /** The meaning of a frame. */
  public enum FrameKind {
    /** To the bootstrap server, a rank's contribution to a round; from it, each rank's in turn. */
    PEER_INFO,

    /**
     * From the bootstrap server, the ranks that it is waiting for. It also serves as a heartbeat.
     */
    MISSING,

    /** To or from the bootstrap server: the ranks have found each other without it. */
    DISMISSED,

    FAILURE,
    STATUS,
    GOODBYE,
    /** A rank that has certainly died, closed or withdrawn, and its final consensus state. */
    FINAL_CONSENSUS_STATE,
    CONSENSUS_STATE,
    /** A request for a progress report. It carries an id, which the response repeats. */
    REPORT_REQUEST,
    REPORT_RESPONSE,

    /**
     * To the bootstrap server, a client's identity; from it, the client whose process it runs in.
     */
    CLIENT_INFO,

    /** One step of the handshake that sets up an RDMA link. */
    RDMA_SETUP,

    /** The reason why an RDMA link cannot be set up. */
    RDMA_REFUSAL,

    /** The longest message that one end of a plug-in's connection takes, and its handle. */
    PLUGIN_OFFER,

    /** The number of messages that one end of a plug-in's connection has begun before its close. */
    PLUGIN_END,

    /** The error with which a plug-in has failed at one end of a connection. */
    PLUGIN_FAULT
  }

  /** A value that can be encoded as a frame's body. */
  public interface Body {
    void writeTo(DataOutput out) throws IOException;

    default byte[] toBytes() {
      ByteArrayOutputStream bytes = new ByteArrayOutputStream();
      try {
        writeTo(new DataOutputStream(bytes));
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
      return bytes.toByteArray();
    }
  }

  /** Decodes a body, or a part of one. */
  public interface Reader<T> {
    T readFrom(DataInput in) throws IOException;
  }

  /** The header that precedes a body. */
  record FrameHeader(FrameKind kind, int length) {
    static final int BYTES = 3;

    static FrameHeader of(byte[] bytes) throws ProtocolException {
      int length = ByteBuffer.wrap(bytes).getChar(1);
      if (bytes[0] < 0 || bytes[0] >= FrameKind.values().length || length > MAX_BYTES) {
        throw new ProtocolException(
            "an invalid frame of kind " + bytes[0] + " and " + length + " bytes");
      }
      return new FrameHeader(FrameKind.values()[bytes[0]], length);
    }
  }

  static final int MAX_BYTES = 16 << 10;

  public Frame(FrameKind kind) {
    this(kind, new byte[0]);
  }

  public Frame(FrameKind kind, Body body) {
    this(kind, body.toBytes());
  }

  /** Truncates a text, so that a few texts fit into one frame. */
  public static String truncate(String text) {
    return text.length() <= 2000 ? text : text.substring(0, 2000) + "...";
  }

  public static <T> void writeList(DataOutput out, List<T> items, Function<T, Body> body)
      throws IOException {
    out.writeChar(items.size());
    for (T item : items) {
      body.apply(item).writeTo(out);
    }
  }

  public static <T> List<T> readList(DataInput in, Reader<T> reader) throws IOException {
    List<T> items = new ArrayList<>();
    for (int left = in.readChar(); left > 0; left--) {
      items.add(reader.readFrom(in));
    }
    return items;
  }

  public static void writeRanks(DataOutput out, List<Integer> ranks) throws IOException {
    writeList(out, ranks, rank -> to -> to.writeChar(rank));
  }

  public static List<Integer> readRanks(DataInput in) throws IOException {
    return readList(in, DataInput::readUnsignedShort);
  }

  /** Writes a flag that tells whether there is a body, and then the body. */
  public static void writeOptional(DataOutput out, @Nullable Body body) throws IOException {
    out.writeBoolean(body != null);
    if (body != null) {
      body.writeTo(out);
    }
  }

  /** Returns a reader of the body. Reading past the end throws. */
  public DataInput fields() {
    return fieldsOf(body);
  }

  /** Returns a reader of a body that did not arrive in a frame. */
  public static DataInput fieldsOf(byte[] body) {
    return new DataInputStream(new ByteArrayInputStream(body));
  }

  public ProtocolException unexpected() {
    return new ProtocolException("an unexpected " + kind + " frame");
  }

  public byte[] encoded() {
    ByteBuffer bytes = ByteBuffer.allocate(FrameHeader.BYTES + body.length);
    return bytes.put((byte) kind.ordinal()).putChar((char) body.length).put(body).array();
  }
}
