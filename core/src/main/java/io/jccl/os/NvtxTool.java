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
 * The profiler's side of NVTX. NVTX 3 is a set of C headers, with no library to call: the program
 * loads the profiler's library, and shows it tables that it fills with its own functions. This does
 * the same, so it needs nothing of CUDA.
 */
final class NvtxTool {
  static final String VARIABLE = "NVTX_INJECTION64_PATH";
  static final int VERSION = 3;

  private static final String ENTRY = "InitializeInjectionNvtx2";
  private static final int CALLBACKS_TABLE = 1;
  private static final int VERSION_TABLE = 3;

  /** How many entries each module's table has, by the module's number. Entry 0 is never used. */
  private static final int[] ENTRIES = {0, 16, 9, 15, 7, 16, 7};

  private static final int DOMAINS_MODULE = 5;

  /** These functions take integers and pointers in registers, and ignore spare ones. */
  private static final MethodHandle CALL =
      Linker.nativeLinker().downcallHandle(FunctionDescriptor.of(JAVA_LONG, JAVA_LONG, JAVA_LONG));

  private final long[] modules = new long[ENTRIES.length];
  private final long callbacks;
  private final long version;

  /** Loads a profiler's library for good. Throws an IllegalArgumentException if it is none. */
  NvtxTool(String path) {
    for (int module = 1; module < modules.length; module++) {
      long[] slots = new long[ENTRIES[module] + 1]; // and a null at the end
      for (int entry = 1; entry < ENTRIES[module]; entry++) {
        slots[entry] = words(0);
      }
      modules[module] = words(slots);
    }
    callbacks =
        words(
            16, upcall("module", FunctionDescriptor.of(JAVA_INT, JAVA_INT, JAVA_LONG, JAVA_LONG)));
    version = words(24, 0, upcall("hearVersion", FunctionDescriptor.ofVoid(JAVA_INT)));
    RawMemory.EVERYTHING.set(JAVA_INT, version + 8, VERSION);
    MemorySegment entry =
        SymbolLookup.libraryLookup(path, Arena.global())
            .find(ENTRY)
            .orElseThrow(() -> new IllegalArgumentException(path + " has no " + ENTRY));
    if ((int) call(entry, upcall("table", FunctionDescriptor.of(JAVA_LONG, JAVA_INT)), 0) == 0) {
      throw new IllegalArgumentException(path + " declined to start");
    }
  }

  /** One of the profiler's functions for domains; null if it has left the entry empty. */
  MemorySegment function(int entry) {
    return MemorySegment.ofAddress(
        RawMemory.get(RawMemory.get(modules[DOMAINS_MODULE] + 8L * entry)));
  }

  /** Does nothing, and returns 0, if the function is null. */
  static long call(MemorySegment function, long a, long b) {
    try {
      return function.address() == 0 ? 0 : (long) CALL.invokeExact(function, a, b);
    } catch (Throwable t) {
      throw Errors.internal("a call into the NVTX tool threw " + t, t);
    }
  }

  @SuppressWarnings("UnusedMethod") // the profiler calls it
  private long table(int id) {
    return id == CALLBACKS_TABLE ? callbacks : id == VERSION_TABLE ? version : 0;
  }

  @SuppressWarnings("UnusedMethod") // the profiler calls it
  private int module(int module, long tableOut, long sizeOut) {
    if (module < 1 || module >= modules.length) {
      return 0;
    }
    if (tableOut != 0) {
      RawMemory.set(tableOut, modules[module]);
    }
    if (sizeOut != 0) {
      RawMemory.EVERYTHING.set(JAVA_INT, sizeOut, ENTRIES[module]);
    }
    return 1;
  }

  @SuppressWarnings({"UnusedMethod", "UnusedVariable"}) // the profiler calls it
  private void hearVersion(int profilers) {}

  private long upcall(String method, FunctionDescriptor type) {
    try {
      MethodHandle target = MethodHandles.lookup().bind(this, method, type.toMethodType());
      return Linker.nativeLinker().upcallStub(target, type, Arena.global()).address();
    } catch (ReflectiveOperationException e) {
      throw Errors.internal("cannot offer " + method + " to the NVTX tool", e);
    }
  }

  private static long words(long... values) {
    return Arena.global().allocateFrom(JAVA_LONG, values).address();
  }
}
