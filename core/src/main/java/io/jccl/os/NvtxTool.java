package io.jccl.os;

import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;

/**
 * Loads a profiler's NVTX injection library. NVTX 3 is a set of C headers, with no library to call:
 * the program loads the profiler's library, and passes it tables that the profiler fills with its
 * own functions. This class does the same, so it needs nothing from CUDA.
 */
final class NvtxTool {
  static final String VARIABLE = "NVTX_INJECTION64_PATH";
  static final int VERSION = 3;

  private static final String ENTRY = "InitializeInjectionNvtx2";
  private static final int CALLBACKS_TABLE = 1;
  private static final int VERSION_TABLE = 3;

  /** The size of each module's table, by module number. Entry 0 is never used. */
  private static final int[] ENTRIES = {0, 16, 9, 15, 7, 16, 7};

  private static final int DOMAINS_MODULE = 5;

  /** The profiler's functions take integers and pointers in registers, and ignore extra ones. */
  private static final MethodHandle CALL =
      Linker.nativeLinker().downcallHandle(FunctionDescriptor.of(JAVA_LONG, JAVA_LONG, JAVA_LONG));

  private final long[] modules = new long[ENTRIES.length];
  private final long callbacks;
  private final long version;

  /**
   * Loads a profiler's library permanently. Throws an IllegalArgumentException if the file is no
   * such library.
   */
  NvtxTool(String path) {
    for (int module = 1; module < modules.length; module++) {
      long[] slots = new long[ENTRIES[module] + 1]; // null-terminated
      for (int entry = 1; entry < ENTRIES[module]; entry++) {
        slots[entry] = allocateLongs(0);
      }
      modules[module] = allocateLongs(slots);
    }
    callbacks =
        allocateLongs(
            16,
            upcall(
                "getModuleFunctionTable",
                FunctionDescriptor.of(JAVA_INT, JAVA_INT, JAVA_LONG, JAVA_LONG)));
    version =
        allocateLongs(24, 0, upcall("setInjectionVersion", FunctionDescriptor.ofVoid(JAVA_INT)));
    RawMemory.ALL_MEMORY.set(JAVA_INT, version + 8, VERSION);
    MemorySegment entry =
        SymbolLookup.libraryLookup(path, Arena.global())
            .find(ENTRY)
            .orElseThrow(() -> new IllegalArgumentException(path + " has no " + ENTRY));
    if ((int) call(entry, upcall("getExportTable", FunctionDescriptor.of(JAVA_LONG, JAVA_INT)), 0)
        == 0) {
      throw new IllegalArgumentException(path + " declined to start");
    }
  }

  /**
   * Returns a function of the profiler's domain module, or a null pointer if the entry is empty.
   */
  MemorySegment function(int entry) {
    return MemorySegment.ofAddress(
        RawMemory.get(RawMemory.get(modules[DOMAINS_MODULE] + 8L * entry)));
  }

  /**
   * Calls a profiler's function. Does nothing, and returns 0, if the function is a null pointer.
   */
  static long call(MemorySegment function, long a, long b) {
    try {
      return function.address() == 0 ? 0 : (long) CALL.invokeExact(function, a, b);
    } catch (Throwable t) {
      throw Errors.internal("a call into the NVTX tool threw " + t, t);
    }
  }

  @SuppressWarnings("UnusedMethod") // the profiler calls it
  private long getExportTable(int id) {
    return id == CALLBACKS_TABLE ? callbacks : id == VERSION_TABLE ? version : 0;
  }

  @SuppressWarnings("UnusedMethod") // the profiler calls it
  private int getModuleFunctionTable(int module, long tableOut, long sizeOut) {
    if (module < 1 || module >= modules.length) {
      return 0;
    }
    if (tableOut != 0) {
      RawMemory.set(tableOut, modules[module]);
    }
    if (sizeOut != 0) {
      RawMemory.ALL_MEMORY.set(JAVA_INT, sizeOut, ENTRIES[module]);
    }
    return 1;
  }

  @SuppressWarnings({"UnusedMethod", "UnusedVariable"}) // the profiler calls it
  private void setInjectionVersion(int injectionVersion) {}

  private long upcall(String method, FunctionDescriptor type) {
    try {
      MethodHandle target = MethodHandles.lookup().bind(this, method, type.toMethodType());
      return Linker.nativeLinker().upcallStub(target, type, Arena.global()).address();
    } catch (ReflectiveOperationException e) {
      throw Errors.internal("cannot offer " + method + " to the NVTX tool", e);
    }
  }

  private static long allocateLongs(long... values) {
    return Arena.global().allocateFrom(JAVA_LONG, values).address();
  }
}
