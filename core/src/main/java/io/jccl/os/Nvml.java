package io.jccl.os;

import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;

/**
 * Lists the GPUs and their NVLinks through NVIDIA's management library. It needs no CUDA context.
 */
public final class Nvml {
  public static final String LIBRARY = "libnvidia-ml.so.1";

  /** A GPU. Its {@code sm} is 80 for compute capability 8.0, and 0 if unknown. */
  public record NvmlGpu(int index, String busId, String model, int sm, List<NvmlLink> links) {}

  /** An active NVLink. The bus id of its remote end is empty if that end is hidden. */
  public record NvmlLink(String busId, RemoteDeviceType remoteType) {}

  /** The type of an NVLink's remote device, in NVML's order. Old drivers do not report it. */
  public enum RemoteDeviceType {
    GPU,
    CPU,
    SWITCH,
    UNKNOWN
  }

  /** Twice as many links as any GPU has. NVML rejects the numbers that a GPU lacks. */
  private static final int MAX_LINKS = 36;

  /** The size of the output buffer, which is more than any function needs. */
  private static final int OUTPUT_BYTES = 256;

  /** In {@code nvmlPciInfo_t}, the domain, bus and device follow a string of 16 bytes. */
  private static final int DOMAIN = 16;

  private final SymbolLookup library;
  private final MemorySegment output;
  private final long out;

  private Nvml(SymbolLookup library, Arena arena) {
    this.library = library;
    output = arena.allocate(OUTPUT_BYTES, Long.BYTES);
    out = output.address();
  }

  /** Returns the GPUs that this process may see, or none if NVML or its driver is missing. */
  public static List<NvmlGpu> gpus(String libraryName) {
    SymbolLookup library;
    try {
      library = SymbolLookup.libraryLookup(libraryName, Arena.global());
    } catch (IllegalArgumentException notFound) {
      return List.of();
    }
    try (Arena arena = Arena.ofConfined()) {
      return new Nvml(library, arena).queryGpus();
    }
  }

  private List<NvmlGpu> queryGpus() {
    if (!call("nvmlInit_v2", 0, 0, 0)) {
      return List.of();
    }
    List<NvmlGpu> gpus = new ArrayList<>();
    int count = call("nvmlDeviceGetCount_v2", out, 0, 0) ? intAt(0) : 0;
    for (int index = 0; index < count; index++) {
      gpu(index).ifPresent(gpus::add);
    }
    call("nvmlShutdown", 0, 0, 0);
    return gpus;
  }

  private Optional<NvmlGpu> gpu(int index) {
    if (!call("nvmlDeviceGetHandleByIndex_v2", index, out, 0)) {
      return Optional.empty();
    }
    long gpu = output.get(JAVA_LONG, 0);
    if (!call("nvmlDeviceGetPciInfo_v3", gpu, out, 0)) {
      return Optional.empty();
    }
    String busId = busId();
    String model = call("nvmlDeviceGetName", gpu, out, OUTPUT_BYTES - 1) ? output.getString(0) : "";
    boolean hasSm = call("nvmlDeviceGetCudaComputeCapability", gpu, out, out + Integer.BYTES);
    int sm = hasSm ? 10 * intAt(0) + intAt(Integer.BYTES) : 0;
    return Optional.of(new NvmlGpu(index, busId, model, sm, links(gpu)));
  }

  private List<NvmlLink> links(long gpu) {
    List<NvmlLink> links = new ArrayList<>();
    for (int link = 0; link < MAX_LINKS; link++) {
      if (call("nvmlDeviceGetNvLinkState", gpu, link, out) && intAt(0) == 1) {
        String remoteBusId =
            call("nvmlDeviceGetNvLinkRemotePciInfo_v2", gpu, link, out) ? busId() : "";
        int last = RemoteDeviceType.UNKNOWN.ordinal();
        int remoteType =
            call("nvmlDeviceGetNvLinkRemoteDeviceType", gpu, link, out) ? intAt(0) : last;
        links.add(
            new NvmlLink(remoteBusId, RemoteDeviceType.values()[Math.clamp(remoteType, 0, last)]));
      }
    }
    return links;
  }

  private String busId() {
    return "%04x:%02x:%02x.0".formatted(intAt(DOMAIN), intAt(DOMAIN + 4), intAt(DOMAIN + 8));
  }

  private int intAt(int offset) {
    return output.get(JAVA_INT, offset);
  }

  /** Calls an NVML function. Returns whether the function exists and succeeded. */
  private boolean call(String name, long a, long b, long c) {
    output.fill((byte) 0);
    return library.find(name).filter(function -> Libc.call(function, a, b, c) == 0).isPresent();
  }
}
