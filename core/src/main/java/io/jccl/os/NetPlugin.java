package io.jccl.os;

import io.jccl.JcclException;
import io.jccl.os.NetPluginAbi.NetFunction;
import java.lang.foreign.Arena;
import java.util.Optional;

/**
 * A loaded library that implements NCCL's network plug-in interface. It is never unloaded, since it
 * may have started threads.
 *
 * @param file the name by which the library was loaded
 * @param name the name of its network, which {@code NCCL_NET} selects
 * @param version the newest version of the interface that both it and jccl have
 * @param table the address of its table of functions
 */
public record NetPlugin(String file, String name, int version, long table) {
  private static final int RTLD_NOW = 2;

  /** Makes {@code dlopen} search for a library without loading it. */
  private static final int RTLD_NOLOAD = 4;

  /**
   * Loads a library from a path, or from the dynamic linker's search path.
   *
   * @return empty if there is no such file
   * @throws JcclException if the file cannot be loaded, or is not a plug-in that jccl can use
   */
  public static synchronized Optional<NetPlugin> load(String file) {
    try (Arena arena = Arena.ofConfined()) {
      long name = arena.allocateFrom(file).address();
      long library = Libc.DLOPEN.call(name, RTLD_NOW | RTLD_NOLOAD, 0);
      if (library == 0) {
        if (isMissing(file, lastError())) {
          return Optional.empty();
        }
        library = open(name);
      }
      for (int v = NetPluginAbi.NEWEST_VERSION; v >= NetPluginAbi.OLDEST_VERSION; v--) {
        long table =
            Libc.DLSYM.call(library, arena.allocateFrom("ncclNetPlugin_v" + v).address(), 0);
        if (table != 0) {
          return Optional.of(new NetPlugin(file, textAt(RawMemory.get(table), file), v, table));
        }
      }
    }
    throw Errors.system(
        "it exports none of ncclNetPlugin_v%d to ncclNetPlugin_v%d"
            .formatted(NetPluginAbi.OLDEST_VERSION, NetPluginAbi.NEWEST_VERSION));
  }

  /**
   * Returns whether the linker's error, which may be translated, says that there is no such file.
   */
  private static boolean isMissing(String file, String error) {
    return error.startsWith(file + ": ") && error.endsWith(Libc.describe(Libc.ENOENT));
  }

  private static long open(long name) {
    UpcallGuard.checkArchitecture();
    FaultHandlers.disableKnownHandlers();
    try (FaultHandlers _ = new FaultHandlers()) {
      long library = Libc.DLOPEN.call(name, RTLD_NOW, 0);
      if (library == 0) {
        throw Errors.system(lastError());
      }
      return library;
    }
  }

  private static String lastError() {
    return textAt(Libc.DLERROR.call(0), "");
  }

  /** Returns a function's address, or 0 if the plug-in does not have it. */
  long addressOf(NetFunction function) {
    return function.existsIn(version) ? RawMemory.get(table + 8L * function.slot) : 0;
  }

  static String textAt(long address, String ifNull) {
    return address == 0 ? ifNull : RawMemory.ALL_MEMORY.getString(address);
  }

  @Override
  public String toString() {
    return "%s (%s, v%d)".formatted(name, file, version);
  }
}
