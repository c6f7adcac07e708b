package io.jccl.cuda.launch;

import static io.jccl.cuda.abi.CallInfo.CAPTURED;

import io.jccl.cuda.abi.Kernels;
import io.jccl.cuda.connect.DeviceCommMemory;
import io.jccl.cuda.connect.GpuConnections;
import io.jccl.cuda.driver.GpuContext;
import java.util.function.IntPredicate;

/** What all launchers of one rank work with. */
public final class LaunchContext {
  final GpuContext device;
  final Kernels kernels;
  final GpuConnections connections;
  final DeviceCommMemory memory;
  final QueueResources queues;
  final EndpointUploader endpoints;

  private long lastStream = -1;
  private int lastMultiprocessors;

  public LaunchContext(
      GpuContext device,
      Kernels kernels,
      GpuConnections connections,
      DeviceCommMemory memory,
      QueueResources queues) {
    this.device = device;
    this.kernels = kernels;
    this.connections = connections;
    this.memory = memory;
    this.queues = queues;
    endpoints = new EndpointUploader(device, kernels, connections, memory);
  }

  /** Returns a buffer's {@link BufferHandle}, for a call that is eager or being captured. */
  long handleOf(long address, long bytes, long sequence) {
    return connections.bufferRegistry.handleOf(
        address, bytes, sequence == CAPTURED ? queues.capturingGraph() : null);
  }

  /**
   * Returns the most blocks for a launch whose blocks share messages, and so must all be resident.
   */
  int availableBlocks(long stream, IntPredicate isOwnQueue) {
    return Math.min(
        multiprocessorsOf(stream),
        connections.grid.availableBlocks(queues.blocksBeside(isOwnQueue)));
  }

  /** A stream of a green context has only some of the SMs. */
  int multiprocessorsOf(long stream) {
    if (stream != lastStream) {
      lastMultiprocessors = device.multiprocessorsOf(stream);
      lastStream = stream;
    }
    return lastMultiprocessors;
  }
}
