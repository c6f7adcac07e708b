package io.jccl.chaos;

import io.jccl.Communicator;
import io.jccl.JcclException;
import io.jccl.JcclTimeoutException;
import io.jccl.MismatchException;
import io.jccl.RankFailedException;
import io.jccl.chaos.RankEvent.Kind;
import java.util.List;
import java.util.stream.IntStream;

/**
 * A communicator, with a name that all its members share.
 *
 * @param members its ranks, as ranks of the world communicator
 */
record NamedCommunicator(String name, Communicator comm, List<Integer> members) {
  /** The name of the first communicator. */
  static final String WORLD = "world";

  /** The prefix of the name of a communicator that shrink has created. */
  static final String SHRUNK_PREFIX = "shrunk ";

  /** Wraps a communicator that was derived from this one. */
  NamedCommunicator child(String childName, Communicator child) {
    return new NamedCommunicator(
        childName,
        child,
        IntStream.range(0, child.size()).map(child::parentRank).mapToObj(members::get).toList());
  }

  RankEvent describe(JcclException failure) {
    return describe(failure, name, members);
  }

  static RankEvent describe(JcclException failure, String name, List<Integer> members) {
    String text = String.valueOf(failure.getMessage());
    return switch (failure) {
      case RankFailedException e ->
          new RankEvent(Kind.RANK_FAILED, name, toWorldRanks(e.ranks(), members), text);
      case JcclTimeoutException e ->
          new RankEvent(Kind.TIMED_OUT, name, toWorldRanks(e.ranks(), members), text);
      case MismatchException _ -> new RankEvent(Kind.MISMATCH, name, List.of(), text);
      default -> new RankEvent(Kind.ERROR, name, List.of(), text);
    };
  }

  private static List<Integer> toWorldRanks(List<Integer> ranks, List<Integer> members) {
    return ranks.stream().map(members::get).toList();
  }
}
