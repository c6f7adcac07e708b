package io.jccl.cuda;

import static io.jccl.cuda.CudaDriver.cuDeviceGetName;
import static io.jccl.cuda.CudaDriver.cuDeviceGetPCIBusId;
import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_INT;

import java.lang.foreign.Arena;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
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
public record CudaInstallation(Release driver, Optional<Compiler> nvrtc, List<Gpu> gpus) {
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
  public static Optional<CudaInstallation> find() {
    return NativeCalls.library("libcuda.so.1").map(_ -> survey());
  }

  private static CudaInstallation survey() {
    int count = GpuDevice.count();
    Release driver = new Release(CudaDriver.majorVersion(), CudaDriver.version() % 1000 / 10);
    return new CudaInstallation(
        driver,
        Nvrtc.find(driver.major())
            .or(() -> Nvrtc.find(Nvrtc.NEWEST_MAJOR))
            .map(nvrtc -> describe(nvrtc.function("nvrtcVersion"))),
        IntStream.range(0, count).mapToObj(ordinal -> gpu(ordinal, count)).toList());
  }

  private static Gpu gpu(int ordinal, int count) {
    return new Gpu(
        ordinal,
        GpuDevice.text(cuDeviceGetName, ordinal),
        GpuDevice.text(cuDeviceGetPCIBusId, ordinal),
        IntStream.range(0, count)
            .filter(peer -> peer != ordinal && GpuDevice.reaches(ordinal, peer))
            .boxed()
            .toList());
  }

  private static Compiler describe(MemorySegment nvrtcVersion) {
    MemorySegment dladdr = Linker.nativeLinker().defaultLookup().findOrThrow("dladdr");
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment major = arena.allocate(JAVA_INT);
      MemorySegment minor = arena.allocate(JAVA_INT);
      MemorySegment info = arena.allocate(ADDRESS, 4); // a Dl_info, which begins with the file
      NativeCalls.call(nvrtcVersion, major.address(), minor.address(), 0, 0, 0, 0);
      boolean placed =
          NativeCalls.call(dladdr, nvrtcVersion.address(), info.address(), 0, 0, 0, 0) != 0;
      return new Compiler(
          new Release(major.get(JAVA_INT, 0), minor.get(JAVA_INT, 0)),
          placed ? info.get(ADDRESS, 0).reinterpret(Integer.MAX_VALUE).getString(0) : "libnvrtc");
    }
  }
}
