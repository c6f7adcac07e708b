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
 * Memory that the library has allocated, mapped or wrapped. New memory is zeroed. A region has its
 * own shared arena, so a thread that uses its segment after it is freed gets an exception.
 */
public final class Region extends Allocation {
  private static final AtomicLong IDS = new AtomicLong();

  /** From this size on, checking that enough memory is available costs little beside zeroing it. */
  private static final long MIN_CHECKED_BYTES = 16 << 20;

  /**
   * From this size on, private memory comes from {@code mmap}. Memory that is freed to malloc stays
   * in one of its many arenas, which kept hundreds of megabytes after all ranks had closed.
   */
  private static final long MIN_MMAP_BYTES = 64 << 10;

  /** A process's first regions come from malloc, so that an init of threads need not link libc. */
  private static final AtomicLong MALLOC_BYTES_LEFT = new AtomicLong(4 << 20);

  /** Which devices may write to the memory, besides this process's threads. */
  private enum DeviceAccess {
    PRIVATE,
    RDMA,
    GPU
  }

  private final long id = IDS.incrementAndGet();
  private final Arena arena;
  private final MemorySegment memory;
  private final @Nullable MemoryFile file;
  private final @Nullable Region parent;
  private final List<Consumer<Region>> subscribers = new CopyOnWriteArrayList<>();
  private volatile DeviceAccess access = DeviceAccess.PRIVATE;

  private Region(Arena arena, MemorySegment memory, @Nullable MemoryFile file) {
    this(arena, memory, file, null);
  }

  private Region(
      Arena arena, MemorySegment memory, @Nullable MemoryFile file, @Nullable Region parent) {
    this.parent = parent;
    this.arena = arena;
    this.memory = memory;
    this.file = file;
  }

  /**
   * Allocates memory for this process alone. It takes whole pages, since a forked child may lose
   * the pages that are registered for RDMA, with everything else on them.
   */
  public static Region local(long bytes) {
    checkAvailable(bytes);
    Arena arena = Arena.ofShared();
    if (HostInfo.IS_LINUX && bytes >= MIN_MMAP_BYTES && MALLOC_BYTES_LEFT.getAndAdd(-bytes) <= 0) {
      return new Region(arena, Pages.allocate(bytes, arena), null);
    }
    try {
      long padded = Math.ceilDiv(bytes, Pages.BYTES) * Pages.BYTES;
      return new Region(arena, arena.allocate(padded, Pages.BYTES).asSlice(0, bytes), null);
    } catch (OutOfMemoryError e) {
      throw Errors.withCause(Errors.system("cannot allocate " + bytes + " bytes"), e);
    }
  }

  /** Allocates memory whose {@link #file} other processes can map. */
  public static Region shared(long bytes) {
    checkAvailable(bytes);
    return owning(MemoryFile.create(bytes), true);
  }

  /** Creates a shared region for which no memory is reserved yet. */
  static Region sparse(long bytes) {
    return owning(MemoryFile.sparse(bytes), false);
  }

  /** Wraps a part of a shared region. {@code onFree} runs once no thread can access the part. */
  static Region partOf(Region parent, long offset, long bytes, Runnable onFree) {
    Arena arena = Arena.ofShared();
    MemorySegment memory =
        MemorySegment.ofAddress(parent.address() + offset)
            .reinterpret(bytes, arena, _ -> onFree.run());
    return new Region(arena, memory, null, parent);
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

  /** Maps another process's memory. The file may be closed afterwards. */
  public static Region mapping(MemoryFile file) {
    Arena arena = Arena.ofShared();
    return new Region(arena, file.map(arena, false), null);
  }

  /**
   * Wraps long-lived host memory, which the caller frees after closing the region. Like a buffer
   * from {@code allocate}, it is registered once and crosses RDMA links without a copy.
   */
  public static Region pinned(long address, long bytes) {
    Arena arena = Arena.ofShared();
    MemorySegment memory = MemorySegment.ofAddress(address).reinterpret(bytes, arena, null);
    return new Region(arena, memory, null).allowRdmaWrites();
  }

  /**
   * Wraps long-lived GPU memory, like {@link #pinned}. The segment's scope is already closed, so an
   * access from the CPU throws instead of crashing.
   */
  public static Region onGpu(long address, long bytes) {
    try (Arena closedArena = Arena.ofShared()) {
      MemorySegment memory = MemorySegment.ofAddress(address).reinterpret(bytes, closedArena, null);
      Region region = new Region(Arena.ofShared(), memory, null);
      region.access = DeviceAccess.GPU;
      return region;
    }
  }

  /**
   * Lets RDMA adapters write to this region. Once a link has been asked to read into a range, the
   * range belongs to that link until it is filled.
   */
  public Region allowRdmaWrites() {
    access = DeviceAccess.RDMA;
    return this;
  }

  public boolean allowsRdmaWrites() {
    return access != DeviceAccess.PRIVATE;
  }

  public boolean isOnGpu() {
    return access == DeviceAccess.GPU;
  }

  /** Throws if too little memory is available. Linux would kill a process instead of failing. */
  static void checkAvailable(long bytes) {
    long available = bytes < MIN_CHECKED_BYTES ? bytes : HostInfo.availableMemory();
    if (bytes > available) {
      throw Errors.system("cannot allocate " + bytes + " bytes: only " + available + " are free");
    }
  }

  /** Returns an id that is positive and never reused in this process. */
  public long id() {
    return id;
  }

  public MemorySegment memory() {
    return memory;
  }

  public long address() {
    return memory.address();
  }

  /**
   * Returns the backing file, or null unless this process created the region as {@link #shared}.
   */
  public @Nullable MemoryFile file() {
    return file;
  }

  /**
   * Returns the slab's region that contains this one if it is from a {@link SharedPool}, or null.
   */
  public @Nullable Region parent() {
    return parent;
  }

  /** Registers a callback that runs when this region is freed. */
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
      // The user's own I/O or native call still holds the segment, so unmap it once that has ended.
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
