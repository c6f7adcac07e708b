package io.jccl.cuda;

import io.jccl.call.Call;
import java.util.ArrayList;
import java.util.List;

/** The GPU calls that a rank makes as one group. The rank's calling thread reuses one instance. */
public final class GpuCallGroup {
  final List<Call> collectives = new ArrayList<>();
  final List<Call> transfers = new ArrayList<>();

  /** Adds a call, whose signature must already be set. */
  public void add(Call call) {
    (call.kind.isTransfer() ? transfers : collectives).add(call);
  }

  public boolean isEmpty() {
    return collectives.isEmpty() && transfers.isEmpty();
  }

  /**
   * Marks the calls as running on a stream on which other code may enqueue work, so that their
   * kernels hold the stream if they fail.
   */
  void markHoldsStream() {
    for (int i = 0; i < collectives.size(); i++) {
      collectives.get(i).holdsStream = true;
    }
    for (int i = 0; i < transfers.size(); i++) {
      transfers.get(i).holdsStream = true;
    }
  }

  void clear() {
    collectives.clear();
    transfers.clear();
  }
}
