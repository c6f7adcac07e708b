package io.jccl.memory;

import io.jccl.os.Errors;
import io.jccl.os.HostInfo;
import io.jccl.os.MemoryFile;
import io.jccl.os.Pages;
import io.jccl.wait.Polling;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Zeroed host memory that the library allocated or mapped. It lies in a shared arena of its own, so
 * a thread that uses its segment after it is freed gets an exception.
 */
public final class Region extends Allocation {
  private static final AtomicLong IDS = new AtomicLong();
  private static final int PAGE_BYTES = 4096;

  /** From this size, asking whether the memory exists costs little beside zeroing it. */
  private static final long LARGE_BYTES = 16 << 20;

  /**
   * From this size, private memory is mapped from the kernel. Freed memory from malloc stays in one
   * of its many arenas, where hundreds of megabytes were left after all ranks had closed.
   */
  private static final long MAPPED_BYTES = 64 << 10;

  /** A process's first regions come from malloc, so that an init of threads need not link libc. */
  private static final AtomicLong MALLOC_BYTES_LEFT = new AtomicLong(4 << 20);

  /** What may write to the memory, besides this process's threads. */
  private enum Access {
    PRIVATE,
    ADAPTERS,
    GPU
  }

  private final long id = IDS.incrementAndGet();
  private final Arena arena;
  private final MemorySegment memory;
  private final @Nullable MemoryFile file;
  private final @Nullable Region whole;
  private final List<Consumer<Region>> subscribers = new CopyOnWriteArrayList<>();
  private volatile Access access = Access.PRIVATE;

  private Region(Arena arena, MemorySegment memory, @Nullable MemoryFile file) {
    this(arena, memory, file, null);
  }

  private Region(
      Arena arena, MemorySegment memory, @Nullable MemoryFile file, @Nullable Region whole) {
    this.whole = whole;
    this.arena = arena;
    this.memory = memory;
    this.file = file;
  }

  /**
   * Memory for this process alone. It has whole pages, since a forked child may lose those that an
   * RDMA adapter knows, with all else that is on them.
   */
  public static Region local(long bytes) {
    checkAvailable(bytes);
    Arena arena = Arena.ofShared();
    if (HostInfo.IS_LINUX && bytes >= MAPPED_BYTES && MALLOC_BYTES_LEFT.getAndAdd(-bytes) <= 0) {
      return new Region(arena, Pages.allocate(bytes, arena), null);
    }
    try {
      long padded = Math.ceilDiv(bytes, PAGE_BYTES) * PAGE_BYTES;
      return new Region(arena, arena.allocate(padded, PAGE_BYTES).asSlice(0, bytes), null);
    } catch (OutOfMemoryError e) {
      throw Errors.withCause(Errors.system("cannot allocate " + bytes + " bytes"), e);
    }
  }

  /** Memory whose {@link #file} other processes can map. */
  public static Region shared(long bytes) {
    checkAvailable(bytes);
    return owning(MemoryFile.create(bytes), true);
  }

  /** The same, but with no memory reserved. */
  static Region sparse(long bytes) {
    return owning(MemoryFile.sparse(bytes), false);
  }

  /** A part of a shared region. {@code onFree} runs once nobody can touch the part any more. */
  static Region partOf(Region whole, long offset, long bytes, Runnable onFree) {
    Arena arena = Arena.ofShared();
    MemorySegment memory =
        MemorySegment.ofAddress(whole.address() + offset)
            .reinterpret(bytes, arena, _ -> onFree.run());
    return new Region(arena, memory, null, whole);
  }

  private static Region owning(MemoryFile file, boolean eagerly) {
    Arena arena = Arena.ofShared();
    try {
      return new Region(arena, file.map(arena, eagerly), file);
    } catch (RuntimeException e) {
      file.close();
      throw e;
    }
  }

  /** Another process's memory. The file may be closed afterwards. */
  public static Region mapping(MemoryFile file) {
    Arena arena = Arena.ofShared();
    return new Region(arena, file.map(arena, false), null);
  }

  /**
   * Long-lived host memory that someone else frees, after closing this. Like a buffer from {@code
   * allocate}, it is registered once and crosses RDMA links with no copy.
   */
  public static Region pinned(long address, long bytes) {
    Arena arena = Arena.ofShared();
    MemorySegment memory = MemorySegment.ofAddress(address).reinterpret(bytes, arena, null);
    return new Region(arena, memory, null).openToAdapters();
  }

  /** The same in a GPU. Its segment's scope has ended, so that touching it only throws. */
  public static Region onGpu(long address, long bytes) {
    try (Arena over = Arena.ofShared()) {
      MemorySegment memory = MemorySegment.ofAddress(address).reinterpret(bytes, over, null);
      Region region = new Region(Arena.ofShared(), memory, null);
      region.access = Access.GPU;
      return region;
    }
  }

  /**
   * Lets RDMA adapters write here. A range for which a link has been asked then belongs to that
   * link until it is filled.
   */
  public Region openToAdapters() {
    access = Access.ADAPTERS;
    return this;
  }

  public boolean isOpenToAdapters() {
    return access != Access.PRIVATE;
  }

  public boolean isOnGpu() {
    return access == Access.GPU;
  }

  /** Linux answers a request that it cannot meet by killing a process, so ask first. */
  static void checkAvailable(long bytes) {
    long available = bytes < LARGE_BYTES ? bytes : HostInfo.availableMemory();
    if (bytes > available) {
      throw Errors.system("cannot allocate " + bytes + " bytes: only " + available + " are free");
    }
  }

  /** Positive, and never used again in this process. */
  public long id() {
    return id;
  }

  public MemorySegment memory() {
    return memory;
  }

  public long address() {
    return memory.address();
  }

  /** Null unless the region was made {@link #shared}. */
  public @Nullable MemoryFile file() {
    return file;
  }

  /** The shared region of which this is a part, if it comes from a {@link SharedPool}. */
  public @Nullable Region whole() {
    return whole;
  }

  /** Tells {@code subscriber} when this region is freed. */
  public void subscribe(Consumer<Region> subscriber) {
    subscribers.add(subscriber);
  }

  public void unsubscribe(Consumer<Region> subscriber) {
    subscribers.remove(subscriber);
  }

  @Override
  protected void free() {
    subscribers.forEach(subscriber -> subscriber.accept(this));
    if (file != null) {
      file.close();
    }
    try {
      arena.close();
    } catch (IllegalStateException e) {
      // The user's own I/O or native call holds the segment, and unmapping would pull it away.
      Thread.ofVirtual().start(() -> Polling.until(this::tryClose));
    }
  }

  private boolean tryClose() {
    try {
      arena.close();
      return true;
    } catch (IllegalStateException e) {
      return !arena.scope().isAlive();
    }
  }
}
