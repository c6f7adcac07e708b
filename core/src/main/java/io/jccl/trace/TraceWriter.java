package io.jccl.trace;

import static io.jccl.trace.TraceFormat.WORD;
import static java.nio.file.StandardOpenOption.READ;
import static java.nio.file.StandardOpenOption.WRITE;

import java.io.ByteArrayOutputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.VarHandle;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.Arrays;
import org.jspecify.annotations.Nullable;

/**
 * Writes a rank's calls to a memory-mapped file. That takes no system call, and however the process
 * ends, the kernel still has every record, even that of the call in which it died.
 */
final class TraceWriter implements AutoCloseable {
  private final Arena arena = Arena.ofShared();
  private final MemorySegment file;
  private long callCount;

  private TraceWriter(FileChannel channel) throws IOException {
    file = channel.map(FileChannel.MapMode.READ_WRITE, 0, TraceFormat.FILE_BYTES, arena);
  }

  /**
   * Opens a trace file. If that fails, it warns and returns null, so that the job continues without
   * a trace.
   */
  static @Nullable TraceWriter open(Path folder, TraceHeader header) {
    Path path =
        folder.resolve(header.communicator() + "-rank-" + header.rank() + TraceFormat.SUFFIX);
    try {
      Files.createDirectories(folder);
      Files.deleteIfExists(path); // an earlier run may have had the same name
      // Write every byte now, since a store to a sparse page on a full disk would be fatal.
      Files.write(path, initialContent(header), StandardOpenOption.CREATE_NEW);
      try (FileChannel channel = FileChannel.open(path, READ, WRITE)) {
        return new TraceWriter(channel);
      }
    } catch (IOException e) {
      Log.warnUserOnce(
          "cannot write a trace in "
              + folder
              + " ("
              + e
              + "); set JCCL_TRACE_DIR to a writable folder");
      return null;
    }
  }

  private static byte[] initialContent(TraceHeader header) throws IOException {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    DataOutputStream out = new DataOutputStream(bytes);
    out.writeBytes(TraceFormat.TITLE + TraceFormat.VERSION + "\n");
    header.writeTo(out);
    return Arrays.copyOf(bytes.toByteArray(), TraceFormat.FILE_BYTES);
  }

  /** Records the start of a call, and returns the call's number in the file. */
  long begin(Span span) {
    long offset = TraceFormat.recordOffset(++callCount);
    file.set(WORD, offset + TraceFormat.NUMBER, 0);
    VarHandle.storeStoreFence();
    file.set(WORD, offset + TraceFormat.SIGNATURE, span.signature);
    file.set(WORD, offset + TraceFormat.COUNT, span.count);
    file.set(WORD, offset + TraceFormat.CALL_BYTES, span.bytes);
    file.set(
        WORD,
        offset + TraceFormat.CALLER,
        Thread.currentThread().threadId() << 8 | span.mode.ordinal());
    file.set(WORD, offset + TraceFormat.START, System.nanoTime());
    VarHandle.storeStoreFence();
    file.set(WORD, offset + TraceFormat.NUMBER, callCount);
    return callCount;
  }

  /** Records the end of a call, unless later calls have overwritten its record. */
  void end(long number, boolean failed) {
    long offset = TraceFormat.recordOffset(number);
    if (file.get(WORD, offset + TraceFormat.NUMBER) == number) {
      file.set(WORD, offset + TraceFormat.END, System.nanoTime());
      VarHandle.storeStoreFence();
      file.set(WORD, offset + TraceFormat.OUTCOME, failed ? -number : number);
    }
  }

  @Override
  public void close() {
    arena.close();
  }
}
