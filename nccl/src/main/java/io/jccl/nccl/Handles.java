package io.jccl.nccl;

import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * The communicators that the program holds. An {@code ncclComm_t} is a serial number above a slot
 * of this table. It is never followed and never given out twice, so a stale one is only an error.
 */
final class Handles {
  private static final int SLOT_BITS = 24;

  /** Replaced, never changed. */
  private static volatile @Nullable Comm[] table = new Comm[0];

  private static long serial; // guarded by the class

  private Handles() {}

  static synchronized Comm open(Options options) {
    int slot = Arrays.asList(table).indexOf(null);
    slot = slot < 0 ? table.length : slot;
    Comm comm = new Comm((++serial << SLOT_BITS) | slot, options);
    put(slot, comm);
    return comm;
  }

  static Comm find(long handle) {
    @Nullable Comm[] comms = table;
    int slot = slot(handle);
    Comm comm = slot < comms.length ? comms[slot] : null;
    if (comm == null || comm.handle != handle) {
      throw new IllegalArgumentException(
          (handle == 0 ? "comm is NULL" : "comm was destroyed, or never was one")
              + "; expected a communicator");
    }
    return comm;
  }

  static List<Comm> all() {
    return Arrays.stream(table).filter(Objects::nonNull).toList();
  }

  static synchronized void remove(Comm comm) {
    if (comm.equals(table[slot(comm.handle)])) {
      put(slot(comm.handle), null);
    }
  }

  private static int slot(long handle) {
    return (int) handle & ((1 << SLOT_BITS) - 1);
  }

  private static void put(int slot, @Nullable Comm comm) {
    @Nullable Comm[] next = Arrays.copyOf(table, Math.max(table.length, slot + 1));
    next[slot] = comm;
    table = next;
  }
}
