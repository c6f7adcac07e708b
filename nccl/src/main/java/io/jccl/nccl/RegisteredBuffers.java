package io.jccl.nccl;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;

/**
 * Tracks the buffers and windows that a program has registered with one communicator. How peers
 * access memory depends only on who allocated it, so this class only issues and validates handles.
 */
final class RegisteredBuffers {
  private static final int WINDOW_FLAGS = 3;
  private static final AtomicLong LAST_HANDLE = new AtomicLong();

  private final Map<Long, Long> addresses = new ConcurrentHashMap<>();

  long add(long address, long bytes, int flags) {
    if ((flags & ~WINDOW_FLAGS) != 0) {
      throw new IllegalArgumentException("flags is " + flags + "; expected NCCL_WIN_ flags");
    }
    if (bytes != 0) {
      Pointers.checkNotNull(address, "the buffer");
    }
    long handle = LAST_HANDLE.incrementAndGet();
    addresses.put(handle, address);
    return handle;
  }

  long address(long handle) {
    Long address = addresses.get(handle);
    if (address == null) {
      throw new IllegalStateException("the handle is not registered with this communicator");
    }
    return address;
  }

  void remove(long handle) {
    if (handle != 0) {
      address(handle);
      addresses.remove(handle);
    }
  }
}
