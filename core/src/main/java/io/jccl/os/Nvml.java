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
 * What NVIDIA's management library says of the GPUs and their NVLinks. It needs no CUDA context.
 */
public final class Nvml {
  public static final String LIBRARY = "libnvidia-ml.so.1";

  /** A GPU. Its {@code sm} is 80 for compute capability 8.0, and 0 if unknown. */
  public record Gpu(int index, String busId, String model, int sm, List<Link> links) {}

  /** An NVLink that is up. The bus id of its far end is empty if that is hidden. */
  public record Link(String busId, End end) {}

  /** What an NVLink leads to, in the library's order. Old drivers do not say. */
  public enum End {
    GPU,
    CPU,
    SWITCH,
    UNKNOWN
  }

  /** Twice what any GPU has. The library refuses the numbers that one lacks. */
  private static final int MOST_LINKS = 36;

  /** More than any answer needs. */
  private static final int ANSWER_BYTES = 256;

  /** In {@code nvmlPciInfo_t}, the domain, bus and device follow a text of 16 bytes. */
  private static final int DOMAIN = 16;

  private final SymbolLookup library;
  private final MemorySegment answer;
  private final long out;

  private Nvml(SymbolLookup library, Arena arena) {
    this.library = library;
    answer = arena.allocate(ANSWER_BYTES, Long.BYTES);
    out = answer.address();
  }

  /** The GPUs that this process may see; none if the library or its driver is missing. */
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

  /** Whether the library has the function, and it succeeded. */
  private boolean ask(String name, long a, long b, long c) {
    answer.fill((byte) 0);
    return library.find(name).filter(function -> Libc.call(function, a, b, c) == 0).isPresent();
  }
}
