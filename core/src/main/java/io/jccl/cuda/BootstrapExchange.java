package io.jccl.cuda;

import java.util.List;
import java.util.function.BooleanSupplier;

/** How ranks talk while they set up their GPU side. Both calls throw if a rank fails or is late. */
public interface BootstrapExchange {
  /** The words of each rank, all of which give equally many. */
  List<long[]> allGather(long... words);

  /** Waits for something that a peer is about to do. */
  void await(int peer, BooleanSupplier isDone);
}
