package io.jccl.cuda;

import static java.lang.foreign.ValueLayout.JAVA_INT;

import io.jccl.program.OneWay;
import io.jccl.program.Program;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;

/** Keeps one rank's programs where its kernels can read them. Only the rank's caller uses it. */
final class Shelf implements AutoCloseable {
  private static final int PAGE_BYTES = 64 << 10;

  private final GpuDevice device;
  private final Map<Program, Long> addresses = new HashMap<>();
  private final List<Window> pages = new ArrayList<>();
  private long used;

  /**
   * The programs of transfers go to GPU memory now. Others come while kernels may be waiting, when
   * a copy to the GPU could queue behind them, and so stay in pinned memory.
   */
  Shelf(GpuDevice device) {
    this.device = device;
    List<Program> standing = List.of(OneWay.SEND, OneWay.LEND, OneWay.RECEIVE, OneWay.COPY);
    int[] words = standing.stream().flatMapToInt(each -> Arrays.stream(each.words())).toArray();
    Window page = Window.pooled(device, 4L * words.length);
    pages.add(page);
    device.memory().upload(MemorySegment.ofArray(words), page.address);
    long at = page.address;
    for (Program program : standing) {
      addresses.put(program, at);
      at += 4L * program.words().length;
    }
    pages.add(Pinned.take(device, PAGE_BYTES));
  }

  long addressOf(Program program, Consumer<Program> ifNew) {
    Long known = addresses.get(program);
    if (known != null) {
      return known;
    }
    ifNew.accept(program);
    int[] words = program.words();
    long bytes = 4L * words.length;
    if (used + bytes > pages.getLast().bytes) {
      pages.add(Pinned.take(device, Math.max(bytes, PAGE_BYTES)));
      used = 0;
    }
    Window page = pages.getLast();
    MemorySegment.copy(words, 0, page.segment(), JAVA_INT, used, words.length);
    addresses.put(program, page.address + used);
    used += bytes;
    return page.address + used - bytes;
  }

  @Override
  public void close() {
    pages.forEach(Window::close);
  }
}
