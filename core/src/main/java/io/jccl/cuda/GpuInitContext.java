package io.jccl.cuda;

import io.jccl.CudaDevice;
import io.jccl.health.FailureDetector;
import io.jccl.peers.Peers;
import io.jccl.settings.Settings;
import io.jccl.trace.Log;

/** A rank whose GPU side is yet to be set up. */
public record GpuInitContext(
    CudaDevice device, Peers peers, FailureDetector health, Settings settings, Log log) {
  GpuDevice gpu() {
    return GpuDevice.of(device);
  }
}
