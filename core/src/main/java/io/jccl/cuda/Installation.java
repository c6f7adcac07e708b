package io.jccl.cuda;

import static io.jccl.cuda.Driver.cuDeviceCanAccessPeer;
import static io.jccl.cuda.Driver.cuDeviceGet;
import static io.jccl.cuda.Driver.cuDeviceGetCount;
import static io.jccl.cuda.Driver.cuDriverGetVersion;
import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_INT;

import io.jccl.os.Errors;
import java.lang.foreign.Arena;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.util.List;
import java.util.Optional;
import java.util.stream.IntStream;

/**
 * What CUDA is like on this machine, for {@code jccl doctor}. Finding out makes no context.
 *
 * @param driver the newest CUDA that the driver runs
 * @param nvrtc the one that compiles the kernels; failing that, one that is too new for the driver
 * @param gpus by ordinal
 */
public record Installation(Release driver, Optional<Compiler> nvrtc, List<Gpu> gpus) {
  private static final int LONGEST_TEXT = 256;

  /** A version of CUDA. */
  public record Release(int major, int minor) {
    @Override
    public String toString() {
      return major + "." + minor;
    }
  }

  /** An NVRTC, and the file that it was loaded from. */
  public record Compiler(Release release, String file) {}

  /** A GPU, and the ordinals of the others whose memory it can reach. */
  public record Gpu(int ordinal, String name, String busId, List<Integer> peers) {}

  /** Empty if there is no driver. Throws if there is one that does not start. */
  public static Optional<Installation> find() {
    return Native.library("libcuda.so.1").map(Installation::of);
  }

  private static Installation of(SymbolLookup library) {
    Driver.start();
    int version = (int) Driver.output(out -> cuDriverGetVersion.call(out, 0, 0));
    Release driver = new Release(version / 1000, version % 1000 / 10);
    int count = (int) Driver.output(out -> cuDeviceGetCount.call(out, 0, 0));
    return new Installation(
        driver,
        compiler(driver.major()).or(() -> compiler(Nvrtc.NEWEST_MAJOR)),
        IntStream.range(0, count).mapToObj(ordinal -> gpu(library, ordinal, count)).toList());
  }

  private static Gpu gpu(SymbolLookup library, int ordinal, int count) {
    return new Gpu(
        ordinal,
        text(library, "cuDeviceGetName", ordinal),
        text(library, "cuDeviceGetPCIBusId", ordinal),
        IntStream.range(0, count)
            .filter(peer -> peer != ordinal && reaches(ordinal, peer))
            .boxed()
            .toList());
  }

  private static boolean reaches(int ordinal, int peer) {
    return Driver.output(out -> cuDeviceCanAccessPeer.call(out, handle(ordinal), handle(peer)))
        != 0;
  }

  private static long handle(int ordinal) {
    return Driver.output(out -> cuDeviceGet.call(out, ordinal, 0));
  }

  private static String text(SymbolLookup library, String function, int ordinal) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment text = arena.allocate(LONGEST_TEXT + 1);
      int status =
          Native.call(
              library.findOrThrow(function),
              text.address(),
              LONGEST_TEXT,
              handle(ordinal),
              0,
              0,
              0);
      if (status != Driver.SUCCESS) {
        throw Errors.cuda("CUDA failed: " + function + " gave error " + status);
      }
      return text.getString(0);
    }
  }

  /** Once {@link Nvrtc} has loaded a library from any folder, the loader knows it by its name. */
  private static Optional<Compiler> compiler(int driverMajor) {
    if (Nvrtc.find(driverMajor).isEmpty()) {
      return Optional.empty();
    }
    return IntStream.iterate(Math.min(driverMajor, Nvrtc.NEWEST_MAJOR), m -> m > 0, m -> m - 1)
        .mapToObj(major -> Native.library("libnvrtc.so." + major))
        .flatMap(Optional::stream)
        .findFirst()
        .map(library -> describe(library.findOrThrow("nvrtcVersion")));
  }

  private static Compiler describe(MemorySegment nvrtcVersion) {
    MemorySegment dladdr = Linker.nativeLinker().defaultLookup().findOrThrow("dladdr");
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment major = arena.allocate(JAVA_INT);
      MemorySegment minor = arena.allocate(JAVA_INT);
      MemorySegment info = arena.allocate(ADDRESS, 4); // a Dl_info, which begins with the file
      Native.call(nvrtcVersion, major.address(), minor.address(), 0, 0, 0, 0);
      boolean placed = Native.call(dladdr, nvrtcVersion.address(), info.address(), 0, 0, 0, 0) != 0;
      return new Compiler(
          new Release(major.get(JAVA_INT, 0), minor.get(JAVA_INT, 0)),
          placed ? info.get(ADDRESS, 0).reinterpret(Integer.MAX_VALUE).getString(0) : "libnvrtc");
    }
  }
}
