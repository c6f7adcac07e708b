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
 * Identifies the rank, process and clock of a trace file.
 *
 * @param process a unique id of the process, since pids repeat across containers and over time
 * @param clock a text that is equal for processes that share the same {@link System#nanoTime}
 * @param openedNanos when the rank joined, by that clock
 * @param openedEpochNanos the same moment by the machine's wall clock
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

  static TraceHeader ofThisProcess(String communicator, int rank, int size) {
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

  /**
   * Identifies the monotonic clock, which counts from the boot, plus the offset of a time
   * namespace.
   */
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
