package io.jccl.cuda.launch;

import static io.jccl.cuda.abi.CallInfo.CAPTURED;
import static io.jccl.cuda.abi.KernelLimits.NEW_ENDPOINTS;
import static io.jccl.cuda.abi.KernelLimits.WARP;
import static io.jccl.cuda.abi.Structs.ADD_ENDPOINTS_LAUNCH;
import static io.jccl.cuda.abi.Structs.NEW_ENDPOINT;

import io.jccl.cuda.abi.Kernels;
import io.jccl.cuda.abi.StructWriter;
import io.jccl.cuda.connect.DeviceCommMemory;
import io.jccl.cuda.connect.GpuConnections;
import io.jccl.cuda.driver.GpuContext;
import io.jccl.cuda.driver.KernelLauncher;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;

/**
 * Writes a rank's endpoints to other machines into GPU memory, with a kernel just before the first
 * kernel that uses them. An endpoint belongs to one call queue, whose later kernels come after that
 * one. A graph that has captured the upload may never run, so the next call repeats it.
 *
 * <p>Kernels read their endpoints before they wait for the kernel ahead, so the kernel after an
 * upload must not start early. Only the rank's calling thread uses this class.
 */
final class EndpointUploader {
  private static final int ENDPOINTS = ADD_ENDPOINTS_LAUNCH.offset("endpoints");

  private final Kernels kernels;
  private final GpuConnections connections;
  private final DeviceCommMemory memory;
  private final KernelLauncher launcher;
  private final StructWriter argument = new StructWriter(ADD_ENDPOINTS_LAUNCH.bytes());
  private final BitSet uploaded = new BitSet();
  private final List<Integer> pending = new ArrayList<>();

  /** How many of {@link GpuConnections#remoteCollectiveEndpoints} have been uploaded. */
  private int uploadedForCollectives;

  EndpointUploader(
      GpuContext device, Kernels kernels, GpuConnections connections, DeviceCommMemory memory) {
    this.kernels = kernels;
    this.connections = connections;
    this.memory = memory;
    launcher = new KernelLauncher(device, ADD_ENDPOINTS_LAUNCH.bytes());
    argument.putLong(ADD_ENDPOINTS_LAUNCH.offset("comm"), memory.deviceComm());
  }

  /** Uploads the new endpoints for collectives. Returns whether it has launched a kernel. */
  boolean uploadForCollectives(long sequence, long stream) {
    List<Integer> prepared = connections.remoteCollectiveEndpoints();
    for (int i = uploadedForCollectives; i < prepared.size(); i++) {
      addIfNew(prepared.get(i));
    }
    uploadedForCollectives = sequence == CAPTURED ? uploadedForCollectives : prepared.size();
    return uploadPending(sequence, stream);
  }

  /** Uploads the new endpoints of some transfers. Returns whether it has launched a kernel. */
  boolean uploadFor(TransferChains chains, long stream) {
    for (int i = 0; i < chains.size(); i++) {
      if (connections.isRemote(chains.get(i).first().peer)) {
        addIfNew(chains.get(i).first().endpoint);
      }
    }
    return uploadPending(chains.get(0).first().call.sequence, stream);
  }

  private void addIfNew(int index) {
    if (!uploaded.get(index)) {
      pending.add(index);
    }
  }

  private boolean uploadPending(long sequence, long stream) {
    if (pending.isEmpty()) {
      return false;
    }
    try {
      for (int first = 0; first < pending.size(); first += NEW_ENDPOINTS) {
        launch(pending.subList(first, Math.min(first + NEW_ENDPOINTS, pending.size())), stream);
      }
      if (sequence != CAPTURED) {
        pending.forEach(uploaded::set);
      }
      return true;
    } finally {
      pending.clear();
    }
  }

  private void launch(List<Integer> indexes, long stream) {
    int at = ENDPOINTS;
    for (int index : indexes) {
      connections.endpoint(index).writeTo(argument, at + NEW_ENDPOINT.offset("config"));
      argument.putLong(at + NEW_ENDPOINT.offset("address"), memory.endpointAddress(index));
      argument.putInt(at + NEW_ENDPOINT.offset("index"), index);
      at += NEW_ENDPOINT.bytes();
    }
    argument.copyTo(launcher.argument, at);
    launcher.launch(kernels.addEndpoints(), indexes.size(), WARP, stream, false);
  }
}
