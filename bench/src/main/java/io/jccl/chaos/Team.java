package io.jccl.chaos;

import io.jccl.Communicator;
import io.jccl.JcclException;
import io.jccl.JcclTimeoutException;
import io.jccl.MismatchException;
import io.jccl.RankFailedException;
import io.jccl.chaos.Event.Kind;
import java.util.List;
import java.util.stream.IntStream;

/**
 * A communicator, with a name that all its members share.
 *
 * @param members its ranks, as the first communicator numbers them
 */
record Team(String name, Communicator comm, List<Integer> members) {
  /** The name of the first communicator. */
  static final String WORLD = "world";

  /** Begins the name of one that shrink has made. */
  static final String SHRUNK = "shrunk ";

  /** The team of a communicator that was made from this one. */
  Team child(String childName, Communicator child) {
    return new Team(
        childName,
        child,
        IntStream.range(0, child.size()).map(child::parentRank).mapToObj(members::get).toList());
  }

  Event describe(JcclException failure) {
    return describe(failure, name, members);
  }

  static Event describe(JcclException failure, String name, List<Integer> members) {
    String text = String.valueOf(failure.getMessage());
    return switch (failure) {
      case RankFailedException e -> new Event(Kind.RANK_FAILED, name, of(e.ranks(), members), text);
      case JcclTimeoutException e -> new Event(Kind.TIMED_OUT, name, of(e.ranks(), members), text);
      case MismatchException _ -> new Event(Kind.MISMATCH, name, List.of(), text);
      default -> new Event(Kind.ERROR, name, List.of(), text);
    };
  }

  private static List<Integer> of(List<Integer> ranks, List<Integer> members) {
    return ranks.stream().map(members::get).toList();
  }
}
