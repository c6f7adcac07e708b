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

  <T> List<T> toAll(T own, Class<T> type) {
    return comm.allGatherBytes(pack(own)).stream()
        .map(bytes -> GSON.fromJson(new String(bytes, UTF_8), type))
        .toList();
  }

  <T> T fromFirst(T own, Class<T> type) {
    return GSON.fromJson(new String(comm.broadcastBytes(pack(own), 0), UTF_8), type);
  }

  /** Returns every rank's value on rank 0, and an empty list on the other ranks. */
  <T> List<T> toFirst(T own, Class<T> type) {
    byte[] bytes = pack(own);
    int[] longest = {bytes.length};
    comm.allReduce(Buffer.of(longest), Buffer.of(longest), ReduceOp.MAX);
    int each = longest[0];
    byte[] padded = Arrays.copyOf(bytes, each);
    Arrays.fill(padded, bytes.length, each, (byte) ' ');
    int count = comm.rank() == 0 ? comm.size() : 0;
    byte[] all = new byte[Math.multiplyExact(count, each)];
    comm.gather(Buffer.of(padded), count > 0 ? Buffer.of(all) : null, 0);
    return IntStream.range(0, count)
        .mapToObj(rank -> GSON.fromJson(new String(all, rank * each, each, UTF_8), type))
        .toList();
  }

  private static <T> byte[] pack(T value) {
    return GSON.toJson(value).getBytes(UTF_8);
  }
}
