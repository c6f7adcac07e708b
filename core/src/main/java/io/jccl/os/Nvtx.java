package io.jccl.os;

import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static java.lang.foreign.ValueLayout.JAVA_SHORT;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;

/**
 * Records ranges in the NVTX domain "jccl". Ranges may overlap, and may end on another thread. Only
 * one thread at a time may start ranges on an instance.
 */
public final class Nvtx {
  // Indices in the profiler's function table.
  private static final int RANGE_START = 2;
  private static final int RANGE_END = 3;
  private static final int DOMAIN_CREATE = 12;

  // The layout and values of nvtxEventAttributes_t.
  private static final short ATTRIBUTES_BYTES = 48;
  private static final int SIZE = 2;
  private static final int PAYLOAD_TYPE = 16;
  private static final int PAYLOAD = 24;
  private static final int MESSAGE_TYPE = 32;
  private static final int MESSAGE = 40;
  private static final int UNSIGNED_64 = 1;
  private static final int ASCII = 1;

  private static final Map<String, MemorySegment> TEXTS = new ConcurrentHashMap<>();
  private static @Nullable NvtxTool tool;

  private final MemorySegment attributes = Arena.ofAuto().allocate(ATTRIBUTES_BYTES, 8);
  private final MemorySegment start;
  private final MemorySegment end;
  private final long domain;

  private Nvtx(NvtxTool tool) {
    start = tool.function(RANGE_START);
    end = tool.function(RANGE_END);
    domain = NvtxTool.call(tool.function(DOMAIN_CREATE), text("jccl"), 0);
    attributes.set(JAVA_SHORT, 0, (short) NvtxTool.VERSION);
    attributes.set(JAVA_SHORT, SIZE, ATTRIBUTES_BYTES);
    attributes.set(JAVA_INT, PAYLOAD_TYPE, UNSIGNED_64);
    attributes.set(JAVA_INT, MESSAGE_TYPE, ASCII);
  }

  /**
   * Attaches to the profiler that started this process. The result is empty if there is none.
   *
   * @throws IllegalArgumentException if the profiler's library does not work
   */
  public static synchronized Optional<Nvtx> attach() {
    String path = System.getenv().getOrDefault(NvtxTool.VARIABLE, "");
    if (tool == null && !path.isEmpty()) {
      tool = new NvtxTool(path);
    }
    return Optional.ofNullable(tool).map(Nvtx::new);
  }

  /**
   * Starts a range, and returns its id. Names are cached for ever, so there must be few of them.
   */
  public long start(String name, long payload) {
    attributes.set(JAVA_LONG, PAYLOAD, payload);
    attributes.set(JAVA_LONG, MESSAGE, text(name));
    return NvtxTool.call(start, domain, attributes.address());
  }

  public void end(long range) {
    NvtxTool.call(end, domain, range);
  }

  private static long text(String name) {
    return TEXTS.computeIfAbsent(name, text -> Arena.global().allocateFrom(text)).address();
  }
}
