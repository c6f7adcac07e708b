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
import java.util.Set;

/**
 * A communicator's configuration: the values of an {@code ncclConfig_t}, which environment
 * variables override, and its GPU.
 */
record CommConfig(Config config, boolean blocking) {
  private static final int MAGIC = 0xcafebeef;
  private static final int UNSET = Integer.MIN_VALUE;

  /** The size of the oldest version of the structure, which ends after {@code blocking}. */
  private static final int MIN_BYTES = 24;

  private static final int MAX_SERVICE_LEVEL = 15;

  /** The settings that {@code trafficClass} stands for. */
  private static final Set<String> TRAFFIC_SETTINGS =
      Set.of(Settings.IB_SL.name(), Settings.IB_TC.name());

  private static final int MAGIC_OFFSET = 8;
  private static final int VERSION_OFFSET = 12;
  private static final int NET_NAME_OFFSET = 32;

  /**
   * An integer field of the structure: its offset, the NCCL version that added it, and its range.
   */
  private record Field(String name, int offset, int sinceVersion, int min, int max) {}

  private static final Field BLOCKING = new Field("blocking", 16, 0, 0, 1);
  private static final Field MIN_CTAS = new Field("minCTAs", 24, 21700, 1, Integer.MAX_VALUE);
  private static final Field MAX_CTAS = new Field("maxCTAs", 28, 21700, 1, Integer.MAX_VALUE);
  private static final Field TRAFFIC_CLASS =
      new Field("trafficClass", 44, 22600, UNSET, Integer.MAX_VALUE);

  /** These fields have no effect in jccl, but a value that NCCL rejects is still rejected. */
  private static final Field[] VALIDATED_ONLY = {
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
    Map<Setting<?>, String> requested = new HashMap<>();
    requested.put(Settings.TIMEOUT, "none"); // as in NCCL: frameworks have time-outs of their own
    boolean blocking = address == 0 || parse(readStruct(address), requested);
    Config.Builder config = Config.builder();
    requested.forEach(
        (setting, value) -> {
          if (!environment.isSet(setting)) {
            config.set(setting.name(), supportedValue(setting, value));
          }
        });
    if (device >= 0) {
      config.device(CudaDevice.of(device));
    }
    return new CommConfig(
        config.build(), environment.find(Settings.COMM_BLOCKING).orElse(blocking));
  }

  /**
   * Treats a field like its environment variable: a value that jccl does not support is replaced,
   * with a warning.
   */
  private static String supportedValue(Setting<?> setting, String value) {
    Settings parsed = Settings.of(Map.of(setting.name(), value));
    return parsed.isSet(setting) ? parsed.effectiveText(setting) : "";
  }

  /**
   * Returns the configuration of a derived communicator, which inherits all but the blocking mode.
   */
  CommConfig forChild(long address) {
    return address == 0 ? this : new CommConfig(config, read(address, -1).blocking);
  }

  /** Like {@link #forChild}, but a split communicator also has its own traffic class. */
  CommConfig forSplit(long address) {
    if (address == 0) {
      return this;
    }
    CommConfig given = read(address, -1);
    Map<String, String> settings = new HashMap<>(config.settings());
    for (String name : TRAFFIC_SETTINGS) {
      settings.compute(name, (_, _) -> given.config.settings().get(name));
    }
    Config.Builder child = Config.builder();
    settings.forEach(child::set);
    config.device().ifPresent(child::device);
    return new CommConfig(child.build(), given.blocking);
  }

  private static MemorySegment readStruct(long address) {
    MemorySegment header = Pointers.bytes(address, "config", VERSION_OFFSET);
    long size = header.get(JAVA_LONG_UNALIGNED, 0);
    int magic = header.get(JAVA_INT_UNALIGNED, MAGIC_OFFSET);
    if (magic != MAGIC || size < MIN_BYTES || size > Short.MAX_VALUE) {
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
  private static boolean parse(MemorySegment config, Map<Setting<?>, String> requested) {
    for (Field field : VALIDATED_ONLY) {
      get(config, field);
    }
    int min = get(config, MIN_CTAS);
    int max = get(config, MAX_CTAS);
    if (max != UNSET && min > max) {
      throw new IllegalArgumentException(
          "config.minCTAs is " + min + "; expected at most maxCTAs, " + max);
    }
    requestIfSet(requested, Settings.MIN_CTAS, min);
    requestIfSet(requested, Settings.MAX_CTAS, max);
    int trafficClass = get(config, TRAFFIC_CLASS);
    requestIfSet(requested, Settings.IB_TC, trafficClass);
    if (trafficClass <= MAX_SERVICE_LEVEL) { // A larger value can only be meant for RoCE.
      requestIfSet(requested, Settings.IB_SL, trafficClass);
    }
    if (hasField(config, NET_NAME_OFFSET + Long.BYTES, MIN_CTAS.sinceVersion)) {
      long name = config.get(JAVA_LONG_UNALIGNED, NET_NAME_OFFSET);
      if (name != 0) {
        requested.put(Settings.NET, RawMemory.ALL_MEMORY.getString(name));
      }
    }
    return get(config, BLOCKING) != 0;
  }

  private static void requestIfSet(
      Map<Setting<?>, String> requested, Setting<?> setting, int value) {
    if (value >= 0) {
      requested.put(setting, Integer.toString(value));
    }
  }

  private static int get(MemorySegment config, Field field) {
    if (!hasField(config, field.offset + Integer.BYTES, field.sinceVersion)) {
      return UNSET;
    }
    int value = config.get(JAVA_INT_UNALIGNED, field.offset);
    if (value != UNSET && (value < field.min || value > field.max)) {
      throw new IllegalArgumentException(
          "config.%s is %d; expected %d to %d".formatted(field.name, value, field.min, field.max));
    }
    return value;
  }

  private static boolean hasField(MemorySegment config, int end, int sinceVersion) {
    return end <= config.byteSize()
        && config.get(JAVA_INT_UNALIGNED, VERSION_OFFSET) >= sinceVersion;
  }
}
