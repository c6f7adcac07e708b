package io.jccl.diagnosis;

import io.jccl.health.RankProgress;
import io.jccl.net.Frame;
import java.io.ByteArrayOutputStream;
import java.io.DataInput;
import java.io.DataOutput;
import java.io.DataOutputStream;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import org.jspecify.annotations.Nullable;

/**
 * The progress of all ranks of a communicator, as one rank reports it to {@code jccl status}.
 * States and calls are sent as text, since the command may be of another release than the job. The
 * names of the record components are JSON keys.
 */
public record StatusResponse(String name, List<StatusResponse.RankEntry> ranks) {
  /** A {@link RankProgress}, with its state and call as text. */
  public record RankEntry(
      int rank,
      String host,
      long pid,
      String state,
      @Nullable String call,
      long waitedMillis,
      List<Integer> awaited) {

    private static RankEntry of(RankProgress progress) {
      return new RankEntry(
          progress.rank(),
          progress.host(),
          progress.pid(),
          progress.activity().name().toLowerCase(Locale.ROOT),
          progress.call() == null ? null : progress.call().toString(),
          progress.waitedMillis(),
          progress.awaited());
    }

    private void writeTo(DataOutput out) throws IOException {
      out.writeUTF(host);
      out.writeLong(pid);
      out.writeUTF(state);
      out.writeUTF(call == null ? "" : call);
      out.writeLong(waitedMillis);
      out.writeInt(awaited.size());
      for (int other : awaited) {
        out.writeInt(other);
      }
    }

    private static RankEntry readFrom(DataInput in, int rank) throws IOException {
      String host = in.readUTF();
      long pid = in.readLong();
      String state = in.readUTF();
      String call = in.readUTF();
      long waitedMillis = in.readLong();
      List<Integer> awaited = new ArrayList<>();
      for (int left = in.readInt(); left > 0; left--) {
        awaited.add(in.readInt());
      }
      return new RankEntry(
          rank, host, pid, state, call.isEmpty() ? null : call, waitedMillis, awaited);
    }
  }

  static StatusResponse of(String name, List<RankProgress> progresses) {
    return new StatusResponse(name, progresses.stream().map(RankEntry::of).toList());
  }

  static byte[] encode(List<StatusResponse> all) throws IOException {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    DataOutput out = new DataOutputStream(bytes);
    out.writeInt(all.size());
    for (StatusResponse response : all) {
      out.writeUTF(response.name);
      out.writeInt(response.ranks.size());
      for (RankEntry entry : response.ranks) {
        entry.writeTo(out);
      }
    }
    return bytes.toByteArray();
  }

  /**
   * Decodes the responses. Memory is allocated only for data that has been read, and never for a
   * count that the input announces.
   */
  static List<StatusResponse> decode(byte[] bytes) throws IOException {
    DataInput in = Frame.fieldsOf(bytes);
    List<StatusResponse> all = new ArrayList<>();
    for (int left = in.readInt(); left > 0; left--) {
      StatusResponse response = new StatusResponse(in.readUTF(), new ArrayList<>());
      for (int size = in.readInt(); response.ranks.size() < size; ) {
        response.ranks.add(RankEntry.readFrom(in, response.ranks.size()));
      }
      all.add(response);
    }
    return all;
  }
}
