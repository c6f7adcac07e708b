package io.jccl.cuda;

import io.jccl.CudaDevice;
import io.jccl.health.FailureDetector;
import io.jccl.peers.Peers;
import io.jccl.settings.Settings;
import io.jccl.trace.Log;

/** The inputs for setting up one rank's GPU state. */
public record GpuInitContext(
    CudaDevice device, Peers peers, FailureDetector failureDetector, Settings settings, Log log) {
  GpuDevice gpu() {
    return GpuDevice.of(device);
  }
}
