package io.jccl.cuda;

import static io.jccl.cuda.KernelSource.THREADS;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.jccl.memory.CleanupStack;
import io.jccl.program.Program;
import io.jccl.program.SendRecvPrograms;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Consumer;

/**
 * Keeps one rank's programs where its kernels can read them. Only the rank's calling thread uses
 * it.
 */
final class ProgramStore {
  private static final int PAGE_BYTES = 64 << 10;

  /**
   * Programs that do not fit in this much GPU memory stay in pinned memory, which is slower to
   * read.
   */
  private static final int GPU_BYTES = 1 << 20;

  /** A program's address in pinned memory, and the address at which kernels read it. */
  private static final class Copy {
    long source;
    long target;
    int words;
    boolean isThere;
  }

  private final GpuDevice device;
  private final KernelLauncher pad;
  private final Map<Program, Copy> copies = new HashMap<>();
  private final List<Copy> due = new ArrayList<>();
  private final List<DeviceRegion> pages = new ArrayList<>();
  private final DeviceRegion onGpu;
  private long usedOnGpu;
  private long usedOfPage;

  ProgramStore(GpuDevice device, CleanupStack cleanup) {
    this.device = device;
    pad = new KernelLauncher(device, 24);
    onGpu = cleanup.own(DeviceRegion.pooled(device, GPU_BYTES), DeviceRegion::close);
    pages.add(PinnedMemoryPool.take(device, PAGE_BYTES));
    cleanup.add(this::close);
    // Several queues share these programs, so they are uploaded now and not on one queue's stream.
    for (Program program :
        List.of(
            SendRecvPrograms.SEND,
            SendRecvPrograms.LEND,
            SendRecvPrograms.RECEIVE,
            SendRecvPrograms.COPY)) {
      Copy copy = add(program);
      device.memory().upload(MemorySegment.ofArray(program.words()), copy.target);
      copy.isThere = true;
    }
  }

  /** Returns the address at which the program will be after the next {@link #deliver}. */
  long addressOf(Program program, Consumer<Program> ifNew) {
    Copy copy = copies.get(program);
    if (copy == null) {
      ifNew.accept(program);
      copy = add(program);
    }
    if (!copy.isThere) {
      due.add(copy);
    }
    return copy.target;
  }

  private Copy add(Program program) {
    int[] words = program.words();
    long bytes = 4L * words.length;
    if (usedOfPage + bytes > pages.getLast().bytes) {
      pages.add(PinnedMemoryPool.take(device, Math.max(bytes, PAGE_BYTES)));
      usedOfPage = 0;
    }
    MemorySegment.copy(words, 0, pages.getLast().segment(), JAVA_INT, usedOfPage, words.length);
    Copy copy = new Copy();
    copy.words = words.length;
    copy.source = pages.getLast().address + usedOfPage;
    copy.isThere = usedOnGpu + bytes > GPU_BYTES;
    copy.target = copy.isThere ? copy.source : onGpu.address + usedOnGpu;
    usedOfPage += bytes;
    usedOnGpu += bytes;
    copies.put(program, copy);
    return copy;
  }

  /**
   * Copies new programs to the GPU on a stream, and returns whether there were any. The copy is not
   * permanent if the stream only records it in a graph.
   */
  boolean deliver(Kernels kernels, long stream, boolean forGood) {
    if (due.isEmpty()) {
      return false;
    }
    for (Copy copy : Set.copyOf(due)) {
      pad.argument.set(JAVA_LONG, 0, copy.target);
      pad.argument.set(JAVA_LONG, 8, copy.source);
      pad.argument.set(JAVA_LONG, 16, copy.words);
      pad.launch(kernels.shelve(), 1, THREADS, stream, false);
      copy.isThere = forGood;
    }
    due.clear();
    return true;
  }

  private void close() {
    pages.forEach(DeviceRegion::close);
  }
}
