package io.jccl.engine;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.JcclException;
import io.jccl.control.Health;
import java.util.Comparator;
import java.util.List;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** The two steps of {@link Communicator#split}, both collective. */
final class Split {
  private Split() {}

  /** The ranks that join this one, in their new order; none for a negative color. */
  static List<Integer> members(Communicator parent, int color, int key) {
    int[] wishes = new int[2 * parent.size()];
    parent.allGather(Buffer.of(new int[] {color, key}), Buffer.of(wishes));
    return IntStream.range(0, parent.size())
        .filter(rank -> color >= 0 && wishes[2 * rank] == color)
        .boxed()
        .sorted(Comparator.comparingInt(rank -> wishes[2 * rank + 1]))
        .toList();
  }

  /** Makes the new communicator, in which this is {@code rank}; null if that is negative. */
  static @Nullable Communicator join(
      Communicator parent, Health health, Membership child, int rank) {
    if (rank < 0) {
      parent.barrier();
      return null;
    }
    try (Room.Seat seat = Room.enter(child, rank)) {
      parent.barrier();
      Communicator local = seat.communicatorIfAllAreHere();
      return local != null ? local : Communicators.joinProcesses(child, rank, () -> watch(health));
    } catch (JcclException e) {
      throw health.fail(e); // the other members may be waiting for this one
    }
  }

  private static void watch(Health parent) {
    parent.check();
    parent.checkPeers();
  }
}
