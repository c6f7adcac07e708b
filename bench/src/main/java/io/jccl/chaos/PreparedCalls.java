package io.jccl.chaos;

import static java.lang.foreign.ValueLayout.JAVA_DOUBLE;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.jccl.Buffer;
import io.jccl.Collectives;
import io.jccl.Communicator;
import io.jccl.CudaDevice;
import io.jccl.CudaStream;
import io.jccl.DataType;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.function.Consumer;
import java.util.function.IntUnaryOperator;

/** A batch of calls with their buffers on one rank. It makes the calls and checks their outputs. */
final class PreparedCalls implements AutoCloseable {
  private record CallBuffers(PlannedCall call, Buffer send, Buffer recv) {}

  private final Communicator comm;
  private final MemoryKind memory;
  private final SeededRandom random;
  private final Arena arena = Arena.ofShared();
  private final List<CallBuffers> entries = new ArrayList<>();

  /**
   * All ranks must pass a {@code random} in the same state, so that they make the same allocations.
   */
  PreparedCalls(Communicator comm, MemoryKind memory, SeededRandom random) {
    this.comm = comm;
    this.memory = memory;
    this.random = random;
  }

  void add(PlannedCall call) {
    boolean allocated = random.oneIn(3) || memory != MemoryKind.HOST;
    boolean inPlace = random.oneIn(2) && call.mayBeInPlace();
    Buffer send = buffer(call.type(), call.sendCount(), allocated);
    Buffer recv = inPlace ? send : buffer(call.type(), call.recvCount(), allocated);
    entries.add(new CallBuffers(call, send, recv));
    write(recv, _ -> PlannedCall.UNTOUCHED);
    write(send, call.input(comm.rank()));
  }

  void issue(Collectives calls) {
    entries.forEach(entry -> entry.call.issue(calls, comm.rank(), entry.send, entry.recv));
  }

  /** Runs {@code calls} through {@link #runAndCheck}, on a stream if the run uses streams. */
  void execute(Consumer<Collectives> calls) {
    if (memory != MemoryKind.GPU_ON_STREAMS) {
      runAndCheck(() -> calls.accept(comm));
      return;
    }
    try (CudaStream stream = CudaDevice.of(0).newStream()) {
      runAndCheck(
          () -> {
            try {
              calls.accept(comm.on(stream));
            } finally {
              stream.synchronize();
            }
          });
    }
  }

  /**
   * Runs code that makes or awaits the calls, and checks their outputs. The inputs are overwritten
   * at once, even after a failure, to catch a peer that still reads them and returns them as data.
   */
  void runAndCheck(Runnable calls) {
    try {
      calls.run();
    } catch (RuntimeException e) {
      entries.forEach(entry -> overwrite(entry.send));
      throw e;
    }
    entries.stream()
        .filter(entry -> !entry.send.equals(entry.recv))
        .forEach(e -> overwrite(e.send));
    for (CallBuffers entry : entries) {
      firstWrongElement(onHost(entry.recv), entry.call.expectedOutput(comm.rank()))
          .ifPresent(
              description ->
                  new RankEvent(RankEvent.Kind.WRONG, description + " after " + entry.call)
                      .report());
    }
  }

  /** Describes the first element that is not as expected. */
  static Optional<String> firstWrongElement(Buffer buffer, IntUnaryOperator expected) {
    MemorySegment memory = buffer.segment();
    for (int i = 0; i < buffer.count(); i++) {
      double value =
          switch (buffer.type()) {
            case INT32 -> memory.getAtIndex(JAVA_INT, i);
            case INT64 -> (double) memory.getAtIndex(JAVA_LONG, i);
            case FLOAT32 -> memory.getAtIndex(JAVA_FLOAT, i);
            default -> memory.getAtIndex(JAVA_DOUBLE, i);
          };
      if (value != expected.applyAsInt(i)) {
        return Optional.of("element %d is %s, not %d,".formatted(i, value, expected.applyAsInt(i)));
      }
    }
    return Optional.empty();
  }

  private void write(Buffer buffer, IntUnaryOperator values) {
    modify(
        buffer,
        elements -> {
          for (int i = 0; i < buffer.count(); i++) {
            int value = values.applyAsInt(i);
            switch (buffer.type()) {
              case INT32 -> elements.setAtIndex(JAVA_INT, i, value);
              case INT64 -> elements.setAtIndex(JAVA_LONG, i, value);
              case FLOAT32 -> elements.setAtIndex(JAVA_FLOAT, i, (float) value);
              default -> elements.setAtIndex(JAVA_DOUBLE, i, value);
            }
          }
        });
  }

  private void overwrite(Buffer buffer) {
    modify(buffer, elements -> elements.fill((byte) 0x55));
  }

  private void modify(Buffer buffer, Consumer<MemorySegment> writer) {
    Buffer host = onHost(buffer);
    writer.accept(host.segment());
    if (memory != MemoryKind.HOST) {
      host.copyTo(buffer);
    }
  }

  /** Returns the buffer itself, or a host copy if it is on the GPU. */
  private Buffer onHost(Buffer buffer) {
    if (memory == MemoryKind.HOST) {
      return buffer;
    }
    Buffer copy = nativeBuffer(buffer.type(), buffer.count());
    buffer.copyTo(copy);
    return copy;
  }

  private Buffer nativeBuffer(DataType type, long count) {
    return Buffer.of(arena.allocate(count * type.byteSize(), Long.BYTES), type);
  }

  /** Creates a buffer, such that the ranks mix heap and native memory in one call. */
  private Buffer buffer(DataType type, int count, boolean allocated) {
    if (allocated) {
      return comm.allocate(type, count);
    }
    if ((random.below(3) + comm.rank()) % 3 == 0) {
      return nativeBuffer(type, count);
    }
    return switch (type) {
      case INT32 -> Buffer.of(new int[count]);
      case INT64 -> Buffer.of(new long[count]);
      case FLOAT32 -> Buffer.of(new float[count]);
      default -> Buffer.of(new double[count]);
    };
  }

  /** Closes only the send buffers, and leaves the others for the communicator to free. */
  @Override
  public void close() {
    entries.forEach(entry -> entry.send.close());
    arena.close();
  }
}
