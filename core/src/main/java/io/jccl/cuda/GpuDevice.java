package io.jccl.cuda;

import io.jccl.Buffer;
import io.jccl.CudaDevice;
import io.jccl.CudaStream;
import io.jccl.DataType;
import io.jccl.JcclException;
import io.jccl.cuda.driver.GpuContext;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** The API's view of a GPU. Each GPU has one instance. */
public final class GpuDevice implements CudaDevice {
  private static final Map<GpuContext, GpuDevice> OPENED = new ConcurrentHashMap<>();

  private final GpuContext gpu;

  private GpuDevice(GpuContext gpu) {
    this.gpu = gpu;
  }

  public static GpuDevice open(int ordinal) {
    return OPENED.computeIfAbsent(GpuContext.open(ordinal), GpuDevice::new);
  }

  /**
   * Makes some GPU's context current on one of the library's own threads, if the machine has a GPU.
   * It is one that the process has opened, or else the one that this rank is most likely to open.
   */
  @SuppressWarnings("EmptyCatch")
  public static void makeAnyCurrent(int rank) {
    try {
      OPENED.keySet().stream()
          .findAny()
          .orElseGet(() -> open(rank % Math.max(1, GpuContext.count())).gpu)
          .makeCurrent();
    } catch (JcclException | IllegalArgumentException noGpu) {
      // Code that needs a context will report its own error.
    }
  }

  public static GpuContext gpuOf(CudaDevice device) {
    if (device instanceof GpuDevice ours) {
      return ours.gpu;
    }
    throw new IllegalArgumentException("device is " + device + "; expected CudaDevice.of(ordinal)");
  }

  @Override
  public int ordinal() {
    return gpu.ordinal();
  }

  @Override
  public Buffer wrap(long address, DataType type, long count) {
    return GpuBuffer.wrapping(gpu, address, type, count);
  }

  @Override
  public CudaStream newStream() {
    return new GpuStream(gpu, gpu.createStream(), true);
  }

  @Override
  public CudaStream wrapStream(long stream) {
    if (!gpu.hasStream(stream)) {
      throw new IllegalArgumentException(
          "handle is 0x%x; expected a stream in the primary context or a green context of %s"
              .formatted(stream, this));
    }
    return new GpuStream(gpu, stream, false);
  }

  @Override
  public String toString() {
    return gpu.toString();
  }
}
