package io.jccl.program;

import static io.jccl.program.FifoAccess.FifoRole.IN;
import static io.jccl.program.FifoAccess.FifoRole.OUT;
import static io.jccl.program.Operand.OperandArea.INPUT;
import static io.jccl.program.Operand.OperandArea.OUTPUT;

import io.jccl.call.CallKind;
import java.util.List;
import java.util.function.ToIntBiFunction;

/**
 * Makes the leaders' steps on the root's machine of a broadcast or reduce, for {@link
 * RailCompiler}.
 *
 * <p>A leader exchanges its rail's block with every local peer. If the root did so too, its link
 * would carry nearly twice the buffer. So the root exchanges each block with one <i>relay</i>,
 * which serves the other ranks. That is the rail's leader or, for the root's own rail, another
 * leader. The channels take different ones if they can. The root itself neither pushes nor
 * collects.
 *
 * <p>Each operation of the schedule must both read the input and store the result. The root of a
 * tree or chain has one such operation on each channel, and no other.
 */
final class RootRelayCompiler {
  private final boolean isBroadcast;
  private final int rank;
  private final int root;
  private final List<Integer> localRanks;
  private final int rails;
  private final int rootRail;

  /** Gives the block of the buffer that an operation of the schedule has on a rail. */
  private final ToIntBiFunction<ReduceCopy, Integer> blockOf;

  RootRelayCompiler(
      CallKind kind,
      int rank,
      int root,
      List<Integer> localRanks,
      int rails,
      ToIntBiFunction<ReduceCopy, Integer> blockOf) {
    this.rank = rank;
    this.root = root;
    this.localRanks = localRanks;
    this.rails = rails;
    this.blockOf = blockOf;
    isBroadcast = kind == CallKind.BROADCAST;
    rootRail = localRanks.indexOf(root);
  }

  /** Adds the work of the root or a relay. The operation's FIFO operands must be the step's. */
  void lead(ReduceCopy operation, ProgramStep step) {
    for (int rail = 0; rail < rails; rail++) {
      int relay = relayOf(operation, rail);
      if (rank == root || rank == relay) {
        ReduceCopy real =
            new ReduceCopy(
                operation.timing(), operation.channel(), blockOf.applyAsInt(operation, rail));
        if (rank == root) {
          exchangeWithRelay(relay, real, step);
        } else if (isBroadcast) {
          passOn(real, step);
        } else {
          sumForRoot(real, step);
        }
        if (rank == localRanks.get(rail)) {
          operation.sources().stream().filter(at -> at.area() != INPUT).forEach(real::from);
          operation.targets().stream().filter(at -> at.area() != OUTPUT).forEach(real::to);
        }
        step.operations.add(rank == root && !isBroadcast ? real.asFinalSum() : real);
      }
    }
  }

  private void exchangeWithRelay(int relay, ReduceCopy real, ProgramStep step) {
    real.from(INPUT.at(0).unscaled()).to(OUTPUT.at(0));
    if (isBroadcast) {
      real.to(step.extend(relay, OUT, real.timing(), 1));
    } else {
      real.from(step.extend(relay, IN, real.timing(), 1));
    }
  }

  private void passOn(ReduceCopy real, ProgramStep step) {
    real.from(step.extend(root, IN, real.timing(), 1)).to(OUTPUT.at(0));
    for (int peer : localRanks) {
      if (peer != rank && peer != root) {
        real.to(step.extend(peer, OUT, real.timing(), 1));
      }
    }
  }

  private void sumForRoot(ReduceCopy real, ProgramStep step) {
    real.from(INPUT.at(0).unscaled()).to(step.extend(root, OUT, real.timing(), 1));
    for (int peer : localRanks) {
      if (peer != rank && peer != root) {
        real.from(step.extend(peer, IN, real.timing(), 1).unscaled());
      }
    }
  }

  /** Returns the rank that exchanges a rail's block with the root. */
  int relayOf(ReduceCopy operation, int rail) {
    int distance = rail == rootRail ? 1 + operation.channel() % (rails - 1) : 0;
    return localRanks.get((rail + distance) % rails);
  }
}
