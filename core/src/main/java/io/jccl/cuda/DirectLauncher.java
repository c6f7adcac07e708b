package io.jccl.cuda;

import static io.jccl.cuda.KernelSource.ONE_SHOT_BYTES;
import static io.jccl.cuda.KernelSource.ONE_SHOT_CALLS;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

/** Launches the kernels of {@code direct.cuh} on one rank's device comm. It is not thread-safe. */
final class DirectLauncher {
  // Offsets in DirectLaunch and FusedLaunch. Both hold the device comm and a count, followed by
  // several calls, or by one call and all ranks' buffers.
  private static final int COUNT = 8;
  private static final int CALLS = 16;

  private final Kernels kernels;
  private final GridSizer gridSizer;
  private final KernelLauncher pad;

  /** The number of small calls that are in the kernel's argument and wait for {@link #flush}. */
  private int gathered;

  DirectLauncher(GpuDevice device, Kernels kernels, GridSizer gridSizer, long board) {
    this.kernels = kernels;
    this.gridSizer = gridSizer;
    pad = new KernelLauncher(device, CALLS + ONE_SHOT_CALLS * KernelCallArgs.CALL_BYTES);
    pad.argument.set(JAVA_LONG, 0, board);
  }

  /**
   * Launches this rank's part of a call. A small call is kept for a launch together with others.
   */
  void add(KernelCallArgs request, long stream) {
    boolean isSmall = request.inputBytes <= ONE_SHOT_BYTES;
    boolean early = request.ticket != 0;
    if (!isSmall || gathered == ONE_SHOT_CALLS) {
      flush(stream, early);
    }
    request.writeCall(pad.argument, CALLS + (long) gathered * KernelCallArgs.CALL_BYTES);
    if (isSmall) {
      gathered++;
      return;
    }
    if (gridSizer.isGated(request.workBytes)) {
      pad.launch(kernels.gate(), 1, GridSizer.WARP, stream, early);
    }
    pad.launch(
        kernels.twoShot(),
        gridSizer.twoShot(request.workBytes),
        gridSizer.threads(),
        stream,
        early);
  }

  void flush(long stream, boolean early) {
    if (gathered > 0) {
      pad.argument.set(JAVA_LONG, COUNT, gathered);
      gathered = 0;
      pad.launch(kernels.oneShot(), 1, gridSizer.threads(), stream, early);
    }
  }

  /** Launches the matching calls of all ranks as one kernel. */
  void launchFused(KernelCallArgs[] requests, long stream) {
    pad.argument.set(JAVA_LONG, COUNT, requests.length);
    requests[0].writeCall(pad.argument, CALLS);
    for (int rank = 0; rank < requests.length; rank++) {
      requests[rank].writeBuffers(
          pad.argument,
          CALLS + KernelCallArgs.CALL_BYTES + (long) rank * KernelCallArgs.BUFFERS_BYTES);
    }
    pad.launch(
        kernels.fused(), gridSizer.fused(requests[0].workBytes), gridSizer.threads(), stream, true);
  }
}
