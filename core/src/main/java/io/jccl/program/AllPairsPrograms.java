package io.jccl.program;

import static io.jccl.program.Operand.OperandArea.INPUT;
import static io.jccl.program.Operand.OperandArea.OUTPUT;
import static io.jccl.program.Timing.EVERY_CHUNK;

import io.jccl.call.CallKind;
import io.jccl.program.FifoAccess.FifoRole;
import java.util.List;
import java.util.function.IntFunction;
import java.util.function.IntPredicate;
import java.util.function.IntUnaryOperator;
import java.util.stream.IntStream;

/**
 * Builds programs in which every rank exchanges data with every other at once, for ranks that
 * cannot run a direct collective: those that share a GPU by time slices, or span machines. They
 * reduce in rank order, like the direct collectives. In the first round, a pair with no data
 * exchanges an empty message, so that each rank sees all signatures.
 */
final class AllPairsPrograms {
  /** A send and a receive for each peer must fit in the FIFO accesses of one step. */
  static final int MAX_RANKS = 32;

  private final CallKind kind;
  private final int size;
  private final int rank;
  private final int root;

  AllPairsPrograms(CallKind kind, int size, int rank, int root) {
    this.kind = kind;
    this.size = size;
    this.rank = rank;
    this.root = root;
  }

  /** Each rank gets all that its output depends on, in one round. */
  Program oneShot() {
    IntUnaryOperator partFor = peer -> kind.scatters() ? peer : 0;
    ProgramStep out = sendToAll(this::writes, partFor, _ -> 0);
    ProgramStep in = receiveFromAll();
    Operand own = INPUT.at(partFor.applyAsInt(rank));
    if (writes(rank) && kind.reduces()) {
      sum(in, 0, own).to(OUTPUT.at(0));
    } else if (writes(rank)) {
      IntFunction<Operand> targetOf = peer -> OUTPUT.at(kind.gathers() ? peer : 0);
      for (int peer : peers(this::reads)) {
        copy(in, 0, piece(in, peer, FifoRole.IN)).to(targetOf.apply(peer));
      }
      if (reads(rank)) {
        copy(out, 0, own).to(targetOf.apply(rank));
      }
    }
    return new Program(size == 1 ? List.of(kind.reduces() ? in : out) : List.of(out, in), false);
  }

  /** Each rank makes one block of the output and sends it to all: fewer bytes, in two rounds. */
  Program twoShot() {
    ProgramStep out = sendToAll(peer -> kind.reduces() || peer != root, _ -> 0, peer -> peer);
    ProgramStep middle = receiveFromAll();
    ProgramStep in = new ProgramStep();
    Operand own = INPUT.at(0);
    ReduceCopy block =
        kind.reduces()
            ? sum(middle, rank, own)
            : copy(middle, rank, reads(rank) ? own : piece(middle, root, FifoRole.IN));
    if (writes(rank)) {
      block.to(OUTPUT.at(0));
    }
    for (int peer : peers(this::collects)) {
      block.to(piece(middle, peer, FifoRole.OUT));
    }
    for (int peer : peers(_ -> writes(rank))) {
      copy(in, peer, collects(rank) ? piece(in, peer, FifoRole.IN) : own).to(OUTPUT.at(0));
    }
    return new Program(
        in.operations.isEmpty() ? List.of(out, middle) : List.of(out, middle, in), false);
  }

  /** Sends a message to each peer, with a piece of the input for those that want one. */
  private ProgramStep sendToAll(
      IntPredicate wants, IntUnaryOperator partFor, IntUnaryOperator blockFor) {
    ProgramStep step = new ProgramStep();
    for (int peer : peers(_ -> true)) {
      step.extend(peer, FifoRole.OUT, EVERY_CHUNK, 0);
      if (reads(rank) && wants.test(peer)) {
        copy(step, blockFor.applyAsInt(peer), INPUT.at(partFor.applyAsInt(peer)))
            .to(piece(step, peer, FifoRole.OUT));
      }
    }
    return step;
  }

  /** Returns an operation that copies a source. It is read once for all of its targets. */
  private static ReduceCopy copy(ProgramStep step, int block, Operand source) {
    boolean isRepeated =
        !step.operations.isEmpty()
            && step.operations.getLast().block() == block
            && step.operations.getLast().sources().equals(List.of(source));
    return isRepeated ? step.operations.getLast() : step.add(EVERY_CHUNK, 0, block).from(source);
  }

  private ProgramStep receiveFromAll() {
    ProgramStep step = new ProgramStep();
    peers(_ -> true).forEach(peer -> step.extend(peer, FifoRole.IN, EVERY_CHUNK, 0));
    return step;
  }

  private ReduceCopy sum(ProgramStep step, int block, Operand own) {
    ReduceCopy sum = new ReduceCopy(EVERY_CHUNK, 0, block).asFinalSum();
    for (int peer = 0; peer < size; peer++) {
      sum.from((peer == rank ? own : piece(step, peer, FifoRole.IN)).unscaled());
    }
    step.operations.add(sum);
    return sum;
  }

  private static Operand piece(ProgramStep step, int peer, FifoRole role) {
    return step.extend(peer, role, EVERY_CHUNK, 1);
  }

  /** Ranks begin with different peers, to spread the load. */
  private List<Integer> peers(IntPredicate test) {
    return IntStream.range(1, size).map(i -> (rank + i) % size).filter(test).boxed().toList();
  }

  private boolean reads(int peer) {
    return kind.usesSendBuffer(peer == root);
  }

  private boolean writes(int peer) {
    return kind.usesRecvBuffer(peer == root);
  }

  /** The root of a broadcast has all blocks already. */
  private boolean collects(int peer) {
    return kind.reduces() ? writes(peer) : peer != root;
  }
}
