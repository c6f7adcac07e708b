package io.jccl.nccl;

import static java.lang.foreign.ValueLayout.JAVA_INT_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_LONG_UNALIGNED;

import io.jccl.Config;
import io.jccl.CudaDevice;
import io.jccl.os.RawMemory;
import io.jccl.settings.Setting;
import io.jccl.settings.Settings;
import java.lang.foreign.MemorySegment;
import java.util.HashMap;
import java.util.Map;

/**
 * A communicator's configuration: the values of an {@code ncclConfig_t}, which environment
 * variables override, and its GPU.
 */
record CommConfig(Config config, boolean blocking) {
  private static final int MAGIC = 0xcafebeef;
  private static final int UNSET = Integer.MIN_VALUE;

  /** The size of the oldest version of the structure, which ends after {@code blocking}. */
  private static final int LEAST_BYTES = 24;

  private static final int MAGIC_AT = 8;
  private static final int VERSION_AT = 12;
  private static final int NET_NAME_AT = 32;

  /**
   * An integer field of the structure: its offset, the NCCL version that added it, and its range.
   */
  private record Field(String name, int offset, int since, int least, int most) {}

  private static final Field BLOCKING = new Field("blocking", 16, 0, 0, 1);
  private static final Field MIN_CTAS = new Field("minCTAs", 24, 21700, 1, Integer.MAX_VALUE);
  private static final Field MAX_CTAS = new Field("maxCTAs", 28, 21700, 1, Integer.MAX_VALUE);
  private static final Field TRAFFIC_CLASS =
      new Field("trafficClass", 44, 22600, UNSET, Integer.MAX_VALUE);

  /** These fields have no effect in jccl, but a value that NCCL rejects is still rejected. */
  private static final Field[] ONLY_CHECKED = {
    new Field("cgaClusterSize", 20, 21700, 0, Integer.MAX_VALUE),
    new Field("splitShare", 40, 21800, 0, 1),
    new Field("collnetEnable", 56, 22700, 0, 1),
    new Field("CTAPolicy", 60, 22700, 0, 3),
    new Field("shrinkShare", 64, 22700, 0, 1),
    new Field("nvlinkCentricSched", 76, 22800, 0, 1)
  };

  /** Reads the structure at {@code address}, which may be NULL. {@code device} is -1 for no GPU. */
  static CommConfig read(long address, int device) {
    Settings environment = Settings.of(Map.of());
    Map<Setting<?>, String> wishes = new HashMap<>();
    wishes.put(Settings.TIMEOUT, "none"); // as in NCCL: frameworks have time-outs of their own
    boolean blocking = address == 0 || parse(structure(address), wishes);
    Config.Builder config = Config.builder();
    wishes.forEach(
        (setting, value) -> {
          if (!isOverridden(setting, environment)) {
            config.set(setting.name(), usable(setting, value));
          }
        });
    if (device >= 0) {
      config.device(CudaDevice.of(device));
    }
    return new CommConfig(
        config.build(), environment.find(Settings.COMM_BLOCKING).orElse(blocking));
  }

  /** {@code NCCL_NET} overrides the config even if it names a network that jccl does not have. */
  private static boolean isOverridden(Setting<?> setting, Settings environment) {
    return setting == Settings.NET
        ? environment.raw(setting).isPresent()
        : environment.isSet(setting);
  }

  /**
   * Treats a field like its environment variable: a value that jccl does not support is replaced,
   * with a warning.
   */
  private static String usable(Setting<?> setting, String value) {
    Settings wished = Settings.of(Map.of(setting.name(), value));
    return wished.isSet(setting) ? wished.effectiveText(setting) : "";
  }

  /**
   * Returns the configuration of a derived communicator, which inherits all but the blocking mode.
   */
  CommConfig child(long address) {
    return address == 0 ? this : new CommConfig(config, read(address, -1).blocking);
  }

  private static MemorySegment structure(long address) {
    MemorySegment head = Pointers.bytes(address, "config", VERSION_AT);
    long size = head.get(JAVA_LONG_UNALIGNED, 0);
    int magic = head.get(JAVA_INT_UNALIGNED, MAGIC_AT);
    if (magic != MAGIC || size < LEAST_BYTES || size > Short.MAX_VALUE) {
      throw new IllegalArgumentException(
          "config has size %d and magic 0x%x; expected one that began as NCCL_CONFIG_INITIALIZER"
              .formatted(size, magic));
    }
    return Pointers.bytes(address, "config", size);
  }

  /**
   * Validates the structure, collects the settings that it requests, and returns whether the
   * communicator is blocking.
   */
  private static boolean parse(MemorySegment config, Map<Setting<?>, String> wishes) {
    for (Field field : ONLY_CHECKED) {
      get(config, field);
    }
    int fewest = get(config, MIN_CTAS);
    int most = get(config, MAX_CTAS);
    if (most != UNSET && fewest > most) {
      throw new IllegalArgumentException(
          "config.minCTAs is " + fewest + "; expected at most maxCTAs, " + most);
    }
    wish(wishes, Settings.MIN_CTAS, fewest);
    wish(wishes, Settings.MAX_CTAS, most);
    wish(wishes, Settings.IB_TC, get(config, TRAFFIC_CLASS));
    if (has(config, NET_NAME_AT + Long.BYTES, MIN_CTAS.since)) {
      long name = config.get(JAVA_LONG_UNALIGNED, NET_NAME_AT);
      if (name != 0) {
        wishes.put(Settings.NET, RawMemory.ALL_MEMORY.getString(name));
      }
    }
    return get(config, BLOCKING) != 0;
  }

  private static void wish(Map<Setting<?>, String> wishes, Setting<?> setting, int value) {
    if (value >= 0) {
      wishes.put(setting, Integer.toString(value));
    }
  }

  private static int get(MemorySegment config, Field field) {
    if (!has(config, field.offset + Integer.BYTES, field.since)) {
      return UNSET;
    }
    int value = config.get(JAVA_INT_UNALIGNED, field.offset);
    if (value != UNSET && (value < field.least || value > field.most)) {
      throw new IllegalArgumentException(
          "config.%s is %d; expected %d to %d"
              .formatted(field.name, value, field.least, field.most));
    }
    return value;
  }

  private static boolean has(MemorySegment config, int end, int since) {
    return end <= config.byteSize() && config.get(JAVA_INT_UNALIGNED, VERSION_AT) >= since;
  }
}
