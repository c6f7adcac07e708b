package io.jccl.cuda.launch;

import static io.jccl.cuda.abi.KernelLimits.THREADS;
import static io.jccl.cuda.abi.Structs.COPY_PROGRAM_ARGS;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.jccl.cuda.abi.Kernels;
import io.jccl.cuda.driver.DeviceRegion;
import io.jccl.cuda.driver.GpuContext;
import io.jccl.cuda.driver.KernelLauncher;
import io.jccl.cuda.driver.PinnedMemoryPool;
import io.jccl.memory.CleanupStack;
import io.jccl.program.Program;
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
  private static final int MIN_GPU_BYTES = 1 << 20;

  /**
   * A ring takes about 100 bytes for each rank and pass, so this has room for a job's usual ones.
   */
  private static final int GPU_BYTES_PER_RANK = 1024;

  /** A program's address in pinned memory, and the address at which kernels read it. */
  private static final class StoredProgram {
    long source;
    long target;
    int words;
    boolean isResident;
  }

  private final GpuContext device;
  private final KernelLauncher launcher;
  private final Map<Program, StoredProgram> storedPrograms = new HashMap<>();
  private final List<StoredProgram> pendingUploads = new ArrayList<>();
  private final List<DeviceRegion> pages = new ArrayList<>();
  private final DeviceRegion onGpu;
  private long usedOnGpu;
  private long usedOfPage;

  ProgramStore(GpuContext device, int ranks, CleanupStack cleanup) {
    this.device = device;
    launcher = new KernelLauncher(device, COPY_PROGRAM_ARGS.bytes());
    long bytes = Math.max(MIN_GPU_BYTES, (long) ranks * GPU_BYTES_PER_RANK);
    onGpu = cleanup.own(DeviceRegion.pooled(device, bytes), DeviceRegion::close);
    pages.add(PinnedMemoryPool.allocate(device, PAGE_BYTES));
    cleanup.add(this::close);
  }

  /** Returns the address at which the program will be after the next {@link #uploadPending}. */
  long addressOf(Program program, Consumer<Program> ifNew) {
    StoredProgram stored = storedPrograms.get(program);
    if (stored == null) {
      ifNew.accept(program);
      stored = add(program);
    }
    if (!stored.isResident) {
      pendingUploads.add(stored);
    }
    return stored.target;
  }

  private StoredProgram add(Program program) {
    int[] words = program.words();
    long bytes = 4L * words.length;
    if (usedOfPage + bytes > pages.getLast().bytes) {
      pages.add(PinnedMemoryPool.allocate(device, Math.max(bytes, PAGE_BYTES)));
      usedOfPage = 0;
    }
    MemorySegment.copy(words, 0, pages.getLast().segment(), JAVA_INT, usedOfPage, words.length);
    StoredProgram stored = new StoredProgram();
    stored.words = words.length;
    stored.source = pages.getLast().address + usedOfPage;
    stored.isResident = usedOnGpu + bytes > onGpu.bytes;
    stored.target = stored.isResident ? stored.source : onGpu.address + usedOnGpu;
    usedOfPage += bytes;
    usedOnGpu += stored.isResident ? 0 : bytes;
    storedPrograms.put(program, stored);
    return stored;
  }

  /**
   * Copies new programs to the GPU on a stream, and returns whether there were any. The copy is not
   * permanent if the stream only records it in a graph.
   */
  boolean uploadPending(Kernels kernels, long stream, boolean isPermanent) {
    if (pendingUploads.isEmpty()) {
      return false;
    }
    for (StoredProgram stored : Set.copyOf(pendingUploads)) {
      launcher.argument.set(JAVA_LONG, COPY_PROGRAM_ARGS.offset("target"), stored.target);
      launcher.argument.set(JAVA_LONG, COPY_PROGRAM_ARGS.offset("source"), stored.source);
      launcher.argument.set(JAVA_LONG, COPY_PROGRAM_ARGS.offset("words"), stored.words);
      launcher.launch(kernels.copyProgram(), 1, THREADS, stream, false);
      stored.isResident = isPermanent;
    }
    pendingUploads.clear();
    return true;
  }

  private void close() {
    pages.forEach(DeviceRegion::close);
  }
}
