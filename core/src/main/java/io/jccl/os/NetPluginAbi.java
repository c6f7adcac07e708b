package io.jccl.os;

import java.util.Arrays;
import java.util.stream.IntStream;

/**
 * Describes how the versions of NCCL's network plug-in interface differ. A set of versions is a bit
 * mask.
 *
 * <p>Version 8 widened the size of {@code regMr} from {@code int} to {@code size_t}, and version 9
 * those of {@code isend} and {@code irecv}. That needs no entry here, because each argument has a
 * register of its own, and an array of one small little-endian size reads the same in both widths.
 */
final class NetPluginAbi {
  static final int OLDEST_VERSION = 6;
  static final int NEWEST_VERSION = 12;

  /** The most parameters that a function has. */
  static final int MAX_PARAMETERS = 8;

  private static final int ALL = -1;

  /**
   * The functions in a plug-in's table, each with its slot and with the versions that have each of
   * its parameters. A function lists no parameters if all versions have the same.
   */
  enum NetFunction {
    /** (context, commId, config, logger, profiler) */
    INIT("init", 1, since(11), since(11), since(11), ALL, since(10)),
    DEVICES("devices", 2),
    GET_PROPERTIES("getProperties", 3),
    /** (context, device, handle, listenComm) */
    LISTEN("listen", 4, since(11), ALL, ALL, ALL),
    /** (context, device, config, handle, sendComm, offload) */
    CONNECT("connect", 5, since(11), ALL, only(10), ALL, ALL, since(7)),
    /** (listenComm, recvComm, offload) */
    ACCEPT("accept", 6, ALL, ALL, since(7)),
    REG_MR("regMr", 7),
    REG_MR_DMA_BUF("regMrDmaBuf", 8),
    DEREG_MR("deregMr", 9),
    /** (sendComm, data, size, tag, registration, profilerHandle, request) */
    ISEND("isend", 10, ALL, ALL, ALL, ALL, ALL, since(10), ALL),
    /** (recvComm, count, data, sizes, tags, registrations, profilerHandles, request) */
    IRECV("irecv", 11, ALL, ALL, ALL, ALL, ALL, ALL, since(10), ALL),
    IFLUSH("iflush", 12),
    TEST("test", 13),
    CLOSE_SEND("closeSend", 14),
    CLOSE_RECV("closeRecv", 15),
    CLOSE_LISTEN("closeListen", 16),
    FINALIZE("finalize", 20);

    final int slot;
    private final String cName;

    @SuppressWarnings("ImmutableEnumChecker") // never written
    private final int[] parameters;

    NetFunction(String cName, int slot, int... parameters) {
      this.cName = cName;
      this.slot = slot;
      this.parameters = parameters;
    }

    boolean existsIn(int version) {
      return this != FINALIZE || hasContexts(version);
    }

    /** Returns the positions, among the parameters of all versions, of those of one version. */
    int[] parametersIn(int version) {
      IntStream kept =
          IntStream.range(0, MAX_PARAMETERS)
              .filter(i -> i >= parameters.length || contains(parameters[i], version));
      return Arrays.copyOf(kept.toArray(), MAX_PARAMETERS);
    }

    @Override
    public String toString() {
      return cName;
    }
  }

  /** The fields of a device's properties, in order, up to the last one that jccl reads. */
  enum NetProperty {
    NAME(8, ALL),
    PCI_PATH(8, ALL),
    GUID(8, ALL),
    PTR_SUPPORT(4, ALL),
    REG_IS_GLOBAL(4, since(8)),
    FORCE_FLUSH(4, since(9)),
    SPEED(4, ALL),
    PORT(4, ALL),
    LATENCY(4, ALL),
    MAX_COMMS(4, ALL),
    MAX_RECVS(4, ALL),
    DEVICE_TYPE(4, since(7)),
    DEVICE_VERSION(4, since(7)),
    MERGED_COUNT(4, since(9)),
    FIRST_MERGED_DEVICES(16, since(9)),
    MORE_MERGED_DEVICES(16, since(12)),
    MAX_P2P_BYTES(8, since(9)),
    MAX_COLL_BYTES(8, since(9));

    /** More than the whole structure takes in any version. */
    static final int STRUCT_BYTES = 256;

    final int bytes;
    private final int versions;

    NetProperty(int bytes, int versions) {
      this.bytes = bytes;
      this.versions = versions;
    }

    /** Returns the field's offset, or -1 if the version lacks it. */
    int offsetIn(int version) {
      int end = 0;
      for (NetProperty field : values()) {
        if (contains(field.versions, version)) {
          int offset = field.bytes == Long.BYTES ? (end + 7) & -8 : end;
          if (field == this) {
            return offset;
          }
          end = offset + field.bytes;
        }
      }
      return -1;
    }
  }

  private NetPluginAbi() {}

  /** Returns whether {@code init} is called for each communicator, and not only once. */
  static boolean hasContexts(int version) {
    return version >= 11;
  }

  private static int since(int version) {
    return ALL << version;
  }

  private static int only(int version) {
    return 1 << version;
  }

  private static boolean contains(int versions, int version) {
    return (versions & only(version)) != 0;
  }
}
