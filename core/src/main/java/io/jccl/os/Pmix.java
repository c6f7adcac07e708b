package io.jccl.os;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static java.lang.foreign.ValueLayout.JAVA_SHORT;

import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.lang.invoke.MethodHandle;
import java.util.Arrays;
import org.jspecify.annotations.Nullable;

/** Uses the key-value store of a PMIx launcher, through a PMIx library of version 3 or later. */
public final class Pmix {
  /** Matches the PMIx library, or the plug-in of Open MPI 4 that contains it. */
  private static final String LIBRARY = ".*/(libpmix\\.so[.\\d]*|mca_pmix_pmix3x\\.so)";

  private static final int RTLD_LAZY_GLOBAL = 0x101;
  private static final short STRING = 3;

  // Offsets in PMIx's structures. A value is a type and data. An entry (pmix_info_t) is a key,
  // flags and a value. A query (pmix_pdata_t) is the publishing process, a key and a value.
  private static final int VALUE_DATA = 8;
  private static final int ENTRY_VALUE = 520;
  private static final int QUERY_KEY = 260;
  private static final int QUERY_VALUE = 776;

  /** More bytes than any structure needs, in any version. */
  private static final int STRUCT_BYTES = 2048;

  /** Calls any PMIx function. Extra arguments are ignored, as with {@link Libc}. */
  private static final MethodHandle CALL =
      Linker.nativeLinker()
          .downcallHandle(
              FunctionDescriptor.of(JAVA_INT, JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG));

  private final Arena arena;
  private final SymbolLookup library;

  private Pmix(Arena arena) {
    this.arena = arena;
    library = load();
  }

  /** Waits for all ranks, and returns rank 0's text on each. The other ranks pass null. */
  public static String broadcast(String key, @Nullable String text) {
    try (Arena arena = Arena.ofConfined()) {
      return new Pmix(arena).exchange(key, text);
    }
  }

  /**
   * Loads PMIx. The launcher's own copy is preferred: it has the right version, and is seldom on
   * the search path.
   */
  private SymbolLookup load() {
    String name =
        ParentProcesses.mappedFiles()
            .filter(file -> file.matches(LIBRARY))
            .min((a, b) -> Boolean.compare(b.contains("/libpmix"), a.contains("/libpmix")))
            .orElse("libpmix.so.2");
    if (name.contains("mca_pmix")) {
      // The plug-in's own plug-ins expect its symbols to be global, and Java would load it locally.
      invoke(Linker.nativeLinker().defaultLookup(), "dlopen", pointer(name), RTLD_LAZY_GLOBAL);
    }
    try {
      return SymbolLookup.libraryLookup(name, Arena.global());
    } catch (IllegalArgumentException e) {
      throw Errors.withCause(Errors.system("cannot load " + name), e);
    }
  }

  /**
   * Broadcasts with {@code PMIx_Publish} instead of {@code PMIx_Put}. Each machine caches a value
   * that was put until the job ends, so a rank's second program would get the text of its first.
   */
  private String exchange(String name, @Nullable String text) {
    MemorySegment process = struct();
    call("PMIx_Init", process.address());
    try {
      String key = name + " " + process.getString(0); // Other jobs may share the store.
      if (text != null) {
        publish(key, text);
      }
      call("PMIx_Fence");
      String result = text != null ? text : lookUp(key);
      call("PMIx_Fence");
      if (text != null) {
        call("PMIx_Unpublish", arena.allocateFrom(JAVA_LONG, pointer(key), 0).address());
      }
      return result;
    } finally {
      invoke(library, "PMIx_Finalize"); // otherwise mpirun treats the exit as a crash
    }
  }

  private void publish(String key, String text) {
    MemorySegment entry = struct();
    entry.setString(0, key);
    entry.set(JAVA_SHORT, ENTRY_VALUE, STRING);
    entry.set(JAVA_LONG, ENTRY_VALUE + VALUE_DATA, pointer(text));
    call("PMIx_Publish", entry.address(), 1);
  }

  /**
   * Looks up a key. The text is leaked: that happens once per process, and PMIx versions differ in
   * how to free it.
   */
  private String lookUp(String key) {
    MemorySegment query = struct();
    query.setString(QUERY_KEY, key);
    call("PMIx_Lookup", query.address(), 1);
    if (query.get(JAVA_SHORT, QUERY_VALUE) != STRING) {
      throw Errors.system("PMIx_Lookup gave no text");
    }
    return query.get(ADDRESS, QUERY_VALUE + VALUE_DATA).reinterpret(Integer.MAX_VALUE).getString(0);
  }

  private long pointer(String text) {
    return arena.allocateFrom(text).address();
  }

  private MemorySegment struct() {
    return arena.allocate(STRUCT_BYTES, Long.BYTES);
  }

  private void call(String name, long... arguments) {
    int status = invoke(library, name, arguments);
    if (status != 0) {
      throw Errors.system(name + " failed with status " + status);
    }
  }

  /** Calls a function, with zero for the arguments that are left out. */
  private static int invoke(SymbolLookup library, String name, long... arguments) {
    long[] a = Arrays.copyOf(arguments, 4);
    try {
      return (int) CALL.invokeExact(library.findOrThrow(name), a[0], a[1], a[2], a[3]);
    } catch (Throwable t) {
      throw Errors.internal("calling " + name + " failed", t);
    }
  }
}
