package io.jccl.trace;

import io.jccl.os.HostInfo;
import java.io.DataInput;
import java.io.DataOutput;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.UUID;

/**
 * Whose calls a trace file holds.
 *
 * @param process tells processes apart, which their ids do not in containers or over time
 * @param clock alike for processes whose {@link System#nanoTime} is the same
 * @param openedNanos when the rank joined, by that clock
 * @param openedEpochNanos the same moment by the machine's calendar
 */
public record TraceHeader(
    String communicator,
    int rank,
    int size,
    String host,
    long pid,
    String process,
    String clock,
    long openedNanos,
    long openedEpochNanos) {
  private static final String PROCESS = UUID.randomUUID().toString();

  static TraceHeader here(String communicator, int rank, int size) {
    return new TraceHeader(
        communicator,
        rank,
        size,
        HostInfo.name(),
        HostInfo.PID,
        PROCESS,
        clockName(),
        System.nanoTime(),
        ChronoUnit.NANOS.between(Instant.EPOCH, Instant.now()));
  }

  /** The monotonic clock counts from the boot, plus the offset of a time namespace. */
  private static String clockName() {
    try {
      Path offsets = Path.of("/proc/self/timens_offsets");
      return Files.readString(Path.of("/proc/sys/kernel/random/boot_id"))
          + (Files.exists(offsets) ? Files.readString(offsets) : "");
    } catch (IOException e) {
      return PROCESS;
    }
  }

  void writeTo(DataOutput out) throws IOException {
    out.writeUTF(communicator);
    out.writeInt(rank);
    out.writeInt(size);
    out.writeUTF(host);
    out.writeLong(pid);
    out.writeUTF(process);
    out.writeUTF(clock);
    out.writeLong(openedNanos);
    out.writeLong(openedEpochNanos);
  }

  public static TraceHeader readFrom(DataInput in) throws IOException {
    return new TraceHeader(
        in.readUTF(),
        in.readInt(),
        in.readInt(),
        in.readUTF(),
        in.readLong(),
        in.readUTF(),
        in.readUTF(),
        in.readLong(),
        in.readLong());
  }
}
