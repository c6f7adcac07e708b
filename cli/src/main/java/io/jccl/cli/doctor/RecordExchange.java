package io.jccl.cli.doctor;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.Gson;
import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.ReduceOp;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;

/** Exchanges records between ranks, as JSON. Each method is a collective. */
record RecordExchange(Communicator comm) {
  private static final Gson GSON = new Gson();

  <T> List<T> allGather(T value, Class<T> type) {
    return comm.allGatherBytes(toJson(value)).stream()
        .map(bytes -> GSON.fromJson(new String(bytes, UTF_8), type))
        .toList();
  }

  <T> T broadcast(T value, Class<T> type) {
    return GSON.fromJson(new String(comm.broadcastBytes(toJson(value), 0), UTF_8), type);
  }

  /** Returns every rank's value on rank 0, and an empty list on the other ranks. */
  <T> List<T> gather(T value, Class<T> type) {
    byte[] bytes = toJson(value);
    int[] longest = {bytes.length};
    comm.allReduce(Buffer.of(longest), Buffer.of(longest), ReduceOp.MAX);
    int bytesPerRank = longest[0];
    byte[] padded = Arrays.copyOf(bytes, bytesPerRank);
    Arrays.fill(padded, bytes.length, bytesPerRank, (byte) ' ');
    int count = comm.rank() == 0 ? comm.size() : 0;
    byte[] all = new byte[Math.multiplyExact(count, bytesPerRank)];
    comm.gather(Buffer.of(padded), count > 0 ? Buffer.of(all) : null, 0);
    return IntStream.range(0, count)
        .mapToObj(
            rank -> GSON.fromJson(new String(all, rank * bytesPerRank, bytesPerRank, UTF_8), type))
        .toList();
  }

  private static <T> byte[] toJson(T value) {
    return GSON.toJson(value).getBytes(UTF_8);
  }
}
