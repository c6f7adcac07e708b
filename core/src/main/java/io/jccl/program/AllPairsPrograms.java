package io.jccl.program;

import static io.jccl.program.Operand.Area.INPUT;
import static io.jccl.program.Operand.Area.OUTPUT;

import io.jccl.call.CallKind;
import io.jccl.program.FifoAccess.Role;
import java.util.ArrayList;
import java.util.List;
import java.util.function.IntFunction;
import java.util.function.IntPredicate;
import java.util.function.IntUnaryOperator;
import java.util.stream.IntStream;

/**
 * Builds programs in which every rank exchanges data with every other at once. They reduce in rank
 * order, like the direct collectives of threads and of the host. In the first round, a pair with no
 * data exchanges an empty message, so that each rank sees all signatures.
 */
final class AllPairsPrograms {
  /** A send and a receive for each peer must fit in the FIFO accesses of one step. */
  static final int MOST_RANKS = 32;

  private final CallKind kind;
  private final int size;
  private final int rank;
  private final int root;
  private final boolean lends;

  /** Whether a rank exposes its input or copies it makes no difference to its peers' programs. */
  AllPairsPrograms(CallKind kind, int size, int rank, int root, boolean lends) {
    this.kind = kind;
    this.size = size;
    this.rank = rank;
    this.root = root;
    this.lends = lends;
  }

  /** Each rank gets all that its output depends on, in one round. */
  Program oneShot() {
    IntUnaryOperator partFor = peer -> kind.scatters() ? peer : 0;
    ProgramStep out = handOut(this::writes, partFor, _ -> 0);
    ProgramStep in = hearAll();
    Operand own = INPUT.block(partFor.applyAsInt(rank));
    if (writes(rank) && kind.reduces()) {
      in.cells.add(sum(in, 0, own).alsoTo(OUTPUT.block(0)));
    } else if (writes(rank)) {
      IntFunction<Operand> placeOf = peer -> OUTPUT.block(kind.gathers() ? peer : 0);
      peers(this::reads)
          .forEach(
              peer ->
                  in.cells.add(ReduceCopy.copy(0, in.extend(peer, Role.IN), placeOf.apply(peer))));
      if (reads(rank)) {
        addCopy(out, 0, own, placeOf.apply(rank));
      }
    }
    return new Program(size == 1 ? List.of(kind.reduces() ? in : out) : List.of(out, in));
  }

  /** Each rank makes one block of the output and sends it to all: fewer bytes, in two rounds. */
  Program twoShot() {
    ProgramStep out = handOut(peer -> kind.reduces() || peer != root, peer -> peer, peer -> peer);
    ProgramStep middle = hearAll();
    ProgramStep in = new ProgramStep(false);
    Operand own = INPUT.block(rank);
    ReduceCopy block =
        kind.reduces()
            ? sum(middle, rank, own)
            : new ReduceCopy(
                0, rank, List.of(reads(rank) ? own : middle.extend(root, Role.IN)), List.of());
    if (writes(rank)) {
      block = block.alsoTo(OUTPUT.block(rank));
    }
    for (int peer : peers(this::collects)) {
      block = block.alsoTo(middle.extend(peer, Role.OUT));
    }
    middle.cells.add(block);
    for (int peer : peers(_ -> writes(rank))) {
      Operand source = collects(rank) ? in.extend(peer, Role.IN) : INPUT.block(peer);
      in.cells.add(ReduceCopy.copy(peer, source, OUTPUT.block(peer)));
    }
    return new Program(in.cells.isEmpty() ? List.of(out, middle) : List.of(out, middle, in));
  }

  /** Sends a message to each peer, with a piece of the input for those that want one. */
  private ProgramStep handOut(
      IntPredicate wants, IntUnaryOperator indexFor, IntUnaryOperator blockFor) {
    ProgramStep step = new ProgramStep(false);
    for (int peer : peers(_ -> true)) {
      int index = indexFor.applyAsInt(peer);
      if (!reads(rank) || !wants.test(peer)) {
        step.open(peer, Role.OUT);
      } else if (lends) {
        step.ports.add(new FifoAccess(peer, Role.LEND, index));
      } else {
        addCopy(step, blockFor.applyAsInt(peer), INPUT.block(index), step.extend(peer, Role.OUT));
      }
    }
    return step;
  }

  /** Reads a source once for all of its targets. */
  private static void addCopy(ProgramStep step, int block, Operand source, Operand target) {
    if (!step.cells.isEmpty() && step.cells.getLast().sources().equals(List.of(source))) {
      step.cells.add(step.cells.removeLast().alsoTo(target));
    } else {
      step.cells.add(ReduceCopy.copy(block, source, target));
    }
  }

  private ProgramStep hearAll() {
    ProgramStep step = new ProgramStep(false);
    peers(_ -> true).forEach(peer -> step.open(peer, Role.IN));
    return step;
  }

  private ReduceCopy sum(ProgramStep step, int block, Operand own) {
    List<Operand> sources = new ArrayList<>();
    for (int peer = 0; peer < size; peer++) {
      sources.add(peer == rank ? own : step.extend(peer, Role.IN));
    }
    return new ReduceCopy(ReduceCopy.SCALES | ReduceCopy.DIVIDES, block, sources, List.of());
  }

  /** Ranks begin with different peers, to spread the load. */
  private List<Integer> peers(IntPredicate test) {
    return IntStream.range(1, size).map(i -> (rank + i) % size).filter(test).boxed().toList();
  }

  private boolean reads(int member) {
    return kind.usesSendBuffer(member == root);
  }

  private boolean writes(int member) {
    return kind.usesRecvBuffer(member == root);
  }

  /** The root of a broadcast has all blocks already. */
  private boolean collects(int member) {
    return kind.reduces() ? writes(member) : member != root;
  }
}
