package io.jccl.cuda;

import static io.jccl.cuda.KernelSource.ONE_SHOT_BYTES;
import static io.jccl.cuda.KernelSource.ONE_SHOT_CALLS;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

/** Launches the kernels of {@code direct.cuh} on one rank's board. One thread at a time uses it. */
final class DirectLauncher {
  // Launch and FusedLaunch: the board, a count, then calls, or one call and all ranks' buffers.
  private static final int COUNT = 8;
  private static final int CALLS = 16;

  private final Kernels kernels;
  private final Grids grids;
  private final Launchpad pad;

  /** How many small calls are in the argument, and wait for {@link #flush}. */
  private int gathered;

  DirectLauncher(GpuDevice device, Kernels kernels, Grids grids, long board) {
    this.kernels = kernels;
    this.grids = grids;
    pad = new Launchpad(device, CALLS + ONE_SHOT_CALLS * Request.CALL_BYTES);
    pad.argument.set(JAVA_LONG, 0, board);
  }

  /** Launches this rank's part of a call, or if it is small, keeps it for a launch with others. */
  void add(Request request, long stream) {
    boolean isSmall = request.inputBytes <= ONE_SHOT_BYTES;
    boolean early = request.ticket != 0;
    if (!isSmall || gathered == ONE_SHOT_CALLS) {
      flush(stream, early);
    }
    request.writeCall(pad.argument, CALLS + (long) gathered * Request.CALL_BYTES);
    if (isSmall) {
      gathered++;
      return;
    }
    if (grids.isGated(request.workBytes)) {
      pad.launch(kernels.gate(), 1, Grids.WARP, stream, early);
    }
    pad.launch(kernels.twoShot(), grids.twoShot(request.workBytes), grids.threads(), stream, early);
  }

  void flush(long stream, boolean early) {
    if (gathered > 0) {
      pad.argument.set(JAVA_LONG, COUNT, gathered);
      gathered = 0;
      pad.launch(kernels.oneShot(), 1, grids.threads(), stream, early);
    }
  }

  /** Launches the matching requests of all ranks as one kernel. */
  void launchFused(Request[] requests, long stream) {
    pad.argument.set(JAVA_LONG, COUNT, requests.length);
    requests[0].writeCall(pad.argument, CALLS);
    for (int rank = 0; rank < requests.length; rank++) {
      requests[rank].writeBuffers(
          pad.argument, CALLS + Request.CALL_BYTES + (long) rank * Request.BUFFERS_BYTES);
    }
    pad.launch(kernels.fused(), grids.fused(requests[0].workBytes), grids.threads(), stream, true);
  }
}
