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
  public record Gpu(int index, String busId, String model, int sm, List<Link> links) {}

  /** An active NVLink. The bus id of its remote end is empty if that end is hidden. */
  public record Link(String busId, End end) {}

  /** The type of an NVLink's remote device, in NVML's order. Old drivers do not report it. */
  public enum End {
    GPU,
    CPU,
    SWITCH,
    UNKNOWN
  }

  /** Twice as many links as any GPU has. NVML rejects the numbers that a GPU lacks. */
  private static final int MOST_LINKS = 36;

  /** The size of the output buffer, which is more than any function needs. */
  private static final int ANSWER_BYTES = 256;

  /** In {@code nvmlPciInfo_t}, the domain, bus and device follow a string of 16 bytes. */
  private static final int DOMAIN = 16;

  private final SymbolLookup library;
  private final MemorySegment answer;
  private final long out;

  private Nvml(SymbolLookup library, Arena arena) {
    this.library = library;
    answer = arena.allocate(ANSWER_BYTES, Long.BYTES);
    out = answer.address();
  }

  /** Returns the GPUs that this process may see, or none if NVML or its driver is missing. */
  public static List<Gpu> gpus(String libraryName) {
    SymbolLookup library;
    try {
      library = SymbolLookup.libraryLookup(libraryName, Arena.global());
    } catch (IllegalArgumentException notFound) {
      return List.of();
    }
    try (Arena arena = Arena.ofConfined()) {
      return new Nvml(library, arena).survey();
    }
  }

  private List<Gpu> survey() {
    if (!ask("nvmlInit_v2", 0, 0, 0)) {
      return List.of();
    }
    List<Gpu> gpus = new ArrayList<>();
    int count = ask("nvmlDeviceGetCount_v2", out, 0, 0) ? number(0) : 0;
    for (int index = 0; index < count; index++) {
      gpu(index).ifPresent(gpus::add);
    }
    ask("nvmlShutdown", 0, 0, 0);
    return gpus;
  }

  private Optional<Gpu> gpu(int index) {
    if (!ask("nvmlDeviceGetHandleByIndex_v2", index, out, 0)) {
      return Optional.empty();
    }
    long gpu = answer.get(JAVA_LONG, 0);
    if (!ask("nvmlDeviceGetPciInfo_v3", gpu, out, 0)) {
      return Optional.empty();
    }
    String busId = busId();
    String model = ask("nvmlDeviceGetName", gpu, out, ANSWER_BYTES - 1) ? answer.getString(0) : "";
    boolean hasSm = ask("nvmlDeviceGetCudaComputeCapability", gpu, out, out + Integer.BYTES);
    int sm = hasSm ? 10 * number(0) + number(Integer.BYTES) : 0;
    return Optional.of(new Gpu(index, busId, model, sm, links(gpu)));
  }

  private List<Link> links(long gpu) {
    List<Link> links = new ArrayList<>();
    for (int link = 0; link < MOST_LINKS; link++) {
      if (ask("nvmlDeviceGetNvLinkState", gpu, link, out) && number(0) == 1) {
        String far = ask("nvmlDeviceGetNvLinkRemotePciInfo_v2", gpu, link, out) ? busId() : "";
        int last = End.UNKNOWN.ordinal();
        int end = ask("nvmlDeviceGetNvLinkRemoteDeviceType", gpu, link, out) ? number(0) : last;
        links.add(new Link(far, End.values()[Math.clamp(end, 0, last)]));
      }
    }
    return links;
  }

  private String busId() {
    return "%04x:%02x:%02x.0".formatted(number(DOMAIN), number(DOMAIN + 4), number(DOMAIN + 8));
  }

  private int number(int offset) {
    return answer.get(JAVA_INT, offset);
  }

  /** Calls an NVML function. Returns whether the function exists and succeeded. */
  private boolean ask(String name, long a, long b, long c) {
    answer.fill((byte) 0);
    return library.find(name).filter(function -> Libc.call(function, a, b, c) == 0).isPresent();
  }
}
