package io.jccl.cuda;

import io.jccl.control.Parcel;
import io.jccl.os.MemoryFile;
import java.util.HashMap;
import java.util.Map;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/** Sorts the parcels that come from the GPU ranks of other processes on this machine. */
final class Mailbox implements AutoCloseable {
  /** A parcel's first word. */
  enum Topic {
    GPU_WINDOW,
    HOST_WINDOW,
    OFFER,
    ACCEPTANCE,
    WITHDRAWAL;

    static Topic of(Parcel parcel) {
      return values()[parcel.words().getFirst().intValue()];
    }

    Parcel parcel(@Nullable MemoryFile file, long... words) {
      return new Parcel(
          LongStream.concat(LongStream.of(ordinal()), LongStream.of(words)).boxed().toList(), file);
    }
  }

  private record Key(int seat, Topic topic) {}

  private final Map<Key, Parcel> windows = new HashMap<>(); // guarded by this
  private @Nullable Loans loans; // guarded by this
  private boolean closed; // guarded by this

  synchronized void receive(int seat, Parcel parcel) {
    Topic topic = Topic.of(parcel);
    boolean isWindow = topic == Topic.GPU_WINDOW || topic == Topic.HOST_WINDOW;
    if (isWindow && !closed) {
      windows.put(new Key(seat, topic), parcel);
    } else if (!isWindow && loans != null) {
      loans.receive(seat, parcel);
    } else {
      parcel.close();
    }
  }

  synchronized void forwardTo(Loans loans) {
    this.loans = loans;
  }

  /** A window that has come, which stays this mailbox's. */
  synchronized @Nullable Parcel find(int seat, Topic topic) {
    return windows.get(new Key(seat, topic));
  }

  /** Takes no more windows. */
  @Override
  public synchronized void close() {
    closed = true;
    windows.values().forEach(Parcel::close);
    windows.clear();
  }
}
