package io.jccl.nccl;

import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * The table of the communicators that the program holds. An {@code ncclComm_t} has a serial number
 * in its high bits and a table slot in its low bits. A handle is never dereferenced and never
 * reused, so a stale one only causes an error.
 */
final class CommHandles {
  private static final int SLOT_BITS = 24;

  /** The table is copied on write, so readers need no lock. */
  private static volatile @Nullable NcclComm[] table = new NcclComm[0];

  private static long lastSerial; // guarded by the class

  private CommHandles() {}

  static synchronized NcclComm create(CommConfig config) {
    int slot = Arrays.asList(table).indexOf(null);
    slot = slot < 0 ? table.length : slot;
    NcclComm comm = new NcclComm((++lastSerial << SLOT_BITS) | slot, config);
    put(slot, comm);
    return comm;
  }

  static NcclComm find(long handle) {
    @Nullable NcclComm[] comms = table;
    int slot = slot(handle);
    NcclComm comm = slot < comms.length ? comms[slot] : null;
    if (comm == null || comm.handle != handle) {
      throw new IllegalArgumentException(
          (handle == 0 ? "comm is NULL" : "comm was destroyed, or never was one")
              + "; expected a communicator");
    }
    return comm;
  }

  static List<NcclComm> all() {
    return Arrays.stream(table).filter(Objects::nonNull).toList();
  }

  static synchronized void remove(NcclComm comm) {
    if (comm.equals(table[slot(comm.handle)])) {
      put(slot(comm.handle), null);
    }
  }

  private static int slot(long handle) {
    return (int) handle & ((1 << SLOT_BITS) - 1);
  }

  private static void put(int slot, @Nullable NcclComm comm) {
    @Nullable NcclComm[] next = Arrays.copyOf(table, Math.max(table.length, slot + 1));
    next[slot] = comm;
    table = next;
  }
}
