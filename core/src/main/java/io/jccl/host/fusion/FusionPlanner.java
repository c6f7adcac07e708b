package io.jccl.host.fusion;

import io.jccl.call.Call;
import io.jccl.call.CallSignature;
import io.jccl.host.HostContext;
import io.jccl.memory.HostBuffer;
import io.jccl.settings.Compression;
import io.jccl.settings.Settings;
import java.util.ArrayList;
import java.util.List;

/**
 * Finds the <i>runs</i> of a group's calls that this rank could fuse: consecutive small collectives
 * that differ only in their buffers, and of which none reads an earlier one's result.
 *
 * <p>Other ranks may group their calls differently, or have other buffers overlap. So a call in a
 * run only carries an {@linkplain Call#fusionOffer offer} to fuse the calls after it. The offer is
 * a hash of their counts. If the ranks' offers differ, the next call runs alone too, and so reports
 * any mismatch in its own terms.
 */
public final class FusionPlanner {
  /** One call runs alone, and fusing needs two more. */
  public static final int MIN_CALLS = 3;

  /** The sizes up to which a call's two extra copies take less time than its synchronization. */
  private static final long MAX_LOCAL_CALL_BYTES = 8 << 10;

  private static final long MAX_NETWORK_CALL_BYTES = 64 << 10;

  /** Keeps the packed data in the cache. */
  private static final long MAX_RUN_BYTES = 512 << 10;

  /** Bounds the time that {@link WrittenRanges} takes for each call. */
  private static final int MAX_RUN_CALLS = 1024;

  private final int size;
  private final long maxCallBytes;
  private final List<Call> run = new ArrayList<>();
  private final WrittenRanges written = new WrittenRanges(MAX_RUN_CALLS);
  private long runBytes;

  public FusionPlanner(HostContext context) {
    size = context.peers().size();
    if (context.peers().remotePeers() == null) {
      maxCallBytes = size == 1 ? 0 : MAX_LOCAL_CALL_BYTES;
    } else {
      // Fused calls are exact, so those that would be compressed run alone.
      boolean compresses = context.settings().get(Settings.COMPRESSION) != Compression.NONE;
      maxCallBytes = compresses ? Compression.MIN_BYTES - 1 : MAX_NETWORK_CALL_BYTES;
    }
  }

  /** Takes a group's next call, which has its signature. */
  public void add(Call call) {
    if (call.kind.isTransfer()) {
      return;
    }
    long bytes = call.bytes() * (call.kind.hasParts() ? size : 1);
    if (call.onGpu || bytes == 0 || bytes > maxCallBytes) {
      endRun();
      return;
    }
    if (!run.isEmpty() && !continuesRun(call, bytes)) {
      endRun();
    }
    run.add(call);
    runBytes += bytes;
    if (call.recv instanceof HostBuffer recv) {
      written.add(recv);
    }
  }

  private boolean continuesRun(Call call, long bytes) {
    Call last = run.getLast();
    return call.signature == CallSignature.next(last.signature)
        && Double.compare(call.scalar, last.scalar) == 0
        && runBytes + bytes <= MAX_RUN_BYTES
        && run.size() < MAX_RUN_CALLS
        && !(call.send instanceof HostBuffer send && written.overlaps(send));
  }

  /**
   * Ends the present run, and gives its calls their offers. Call this after a group's last call.
   */
  public void endRun() {
    long hash = 0;
    Call next = null;
    for (int i = run.size() - 1; i >= 0; i--) {
      Call call = run.get(i);
      call.nextFusible = next;
      call.fusionOffer = run.size() - i >= MIN_CALLS ? hash | 1 : Call.NO_OFFER;
      hash = mix(hash + call.count);
      next = call;
    }
    run.clear();
    written.clear();
    runBytes = 0;
  }

  /** Makes each bit of the result depend on all bits of the value. */
  private static long mix(long value) {
    long mixed = value;
    for (int round = 0; round < 3; round++) {
      mixed = (mixed ^ (mixed >>> 31)) * 0x9e37_79b9_7f4a_7c15L;
    }
    return mixed;
  }
}
