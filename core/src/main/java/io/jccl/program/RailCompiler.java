package io.jccl.program;

import static io.jccl.program.FifoAccess.FifoRole.IN;
import static io.jccl.program.FifoAccess.FifoRole.OUT;
import static io.jccl.program.Operand.OperandArea.INPUT;
import static io.jccl.program.Operand.OperandArea.OUTPUT;
import static io.jccl.program.Operand.OperandArea.SCRATCH;

import io.jccl.call.CallKind;
import io.jccl.program.Hierarchy.Holder;
import io.jccl.program.Operand.OperandArea;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Makes one rank's steps from the schedule that its machine runs on every rail of a {@link
 * Hierarchy}.
 *
 * <p>Where the schedule reads a block of the input, the machine's ranks first <i>push</i> their
 * pieces of it to the leaders. Where it has a result, the leaders pass that on, and the ranks
 * <i>collect</i> it. Pushing joins the step before, and collecting the step after. So the links
 * within the machine work at the same time as the network, and no step waits for its own messages.
 */
final class RailCompiler {
  private final Hierarchy hierarchy;
  private final CallKind kind;
  private final int rank;
  private final int root;
  private final int blocks;
  private final int machine;
  private final List<Integer> localRanks;
  private final int ownRail;
  private final int width;

  /** Null except on the machine of a root that has relays. */
  private final @Nullable RootRelayCompiler rootRelays;

  /** {@code blocks} is the number of blocks in the schedule. */
  RailCompiler(
      Hierarchy hierarchy, CallKind kind, int rank, int root, int blocks, boolean hasRelays) {
    this.hierarchy = hierarchy;
    this.kind = kind;
    this.rank = rank;
    this.root = root;
    this.blocks = blocks;
    machine = hierarchy.machineOf(rank);
    localRanks = hierarchy.ranksOf(machine);
    ownRail = localRanks.indexOf(rank);
    width = hierarchy.piecesPerBlock(kind);
    rootRelays =
        hasRelays && localRanks.subList(0, hierarchy.rails).contains(root)
            ? new RootRelayCompiler(kind, rank, root, localRanks, hierarchy.rails, this::blockOf)
            : null;
  }

  /** Takes the steps of a {@link ScheduleCompiler}, whose lags are not negative. */
  List<ProgramStep> compile(List<ProgramStep> schedule) {
    List<ProgramStep> steps = new ArrayList<>();
    boolean pushes = hierarchy.inputsTravel(kind, machine);
    boolean collects = hierarchy.outputsTravel(kind, machine);
    if (rootRelays != null) {
      pushes = rank != root && kind == CallKind.REDUCE;
      collects = rank != root && kind == CallKind.BROADCAST;
    }
    ProgramStep uncollected = null;
    for (ProgramStep next : schedule) {
      if (pushes && uses(next, INPUT)) {
        if (steps.isEmpty() || uncollected != null) {
          steps.add(new ProgramStep());
        }
        collect(uncollected, steps.getLast(), 0);
        uncollected = null;
        push(next, steps.getLast());
      }
      steps.add(new ProgramStep());
      // A step of empty messages runs once in a call, so work that joined it would cost a step.
      if (!next.operations.isEmpty()) {
        collect(uncollected, steps.getLast(), 0);
        uncollected = collects && uses(next, OUTPUT) ? next : null;
      }
      if (ownRail < hierarchy.rails) {
        lead(next, steps.getLast());
      }
    }
    collect(uncollected, steps.getFirst(), 1);
    if (kind.hasRoot() || kind == CallKind.BARRIER) {
      // The data of these calls do not make every rank hear from all others.
      int maxLag = 0;
      for (ProgramStep step : schedule) {
        maxLag = Math.max(maxLag, step.timings().stream().mapToInt(Timing::lag).max().orElse(0));
      }
      steps.addFirst(emptyMessages(true, new Timing(0, Timing.Chunks.FIRST)));
      steps.add(emptyMessages(false, new Timing(maxLag + 1, Timing.Chunks.LAST)));
    }
    steps.removeIf(step -> step.fifos.isEmpty() && step.operations.isEmpty());
    return steps;
  }

  private void push(ProgramStep scheduled, ProgramStep step) {
    for (ReduceCopy operation : scheduled.operations) {
      Operand input = find(operation.sources(), INPUT);
      for (int piece = 0; input != null && piece < width; piece++) {
        for (int rail : otherRails(operation)) {
          for (Holder holder : hierarchy.sources(kind, root, machine, rail, input.index(), piece)) {
            if (holder.rank() == rank) {
              step.add(operation.timing(), operation.channel(), blockOf(operation, rail))
                  .from(INPUT.at(holder.part()))
                  .to(step.extend(localPeerOf(operation, rail), OUT, operation.timing(), 1));
            }
          }
        }
      }
    }
  }

  private void collect(@Nullable ProgramStep scheduled, ProgramStep step, int extraLag) {
    for (ReduceCopy operation : scheduled == null ? List.<ReduceCopy>of() : scheduled.operations) {
      Operand output = find(operation.targets(), OUTPUT);
      Timing timing = operation.timing().later(extraLag);
      for (int piece = 0; output != null && piece < width; piece++) {
        for (int rail : otherRails(operation)) {
          for (Holder holder :
              hierarchy.targets(kind, root, machine, rail, output.index(), piece)) {
            if (holder.rank() == rank) {
              step.add(timing, operation.channel(), blockOf(operation, rail))
                  .from(step.extend(localPeerOf(operation, rail), IN, timing, 1))
                  .to(OUTPUT.at(holder.part()));
            }
          }
        }
      }
    }
  }

  /** Adds a step of the schedule itself, on this rank's rail. */
  private void lead(ProgramStep scheduled, ProgramStep step) {
    List<Operand> firstPieces = new ArrayList<>();
    for (FifoAccess fifo : scheduled.fifos) {
      int peer = hierarchy.ranksOf(fifo.peer()).get(ownRail);
      firstPieces.add(step.extend(peer, fifo.role(), fifo.timing(), fifo.pieces() * width));
    }
    for (ReduceCopy operation : scheduled.operations) {
      if (rootRelays != null) {
        rootRelays.lead(operation.map(at -> ProgramStep.moved(at, firstPieces)), step);
        continue;
      }
      Timing timing = operation.timing();
      boolean isFinalSum =
          operation.sources().size() > 1 && find(operation.targets(), OUTPUT) != null;
      for (int piece = 0; piece < width; piece++) {
        ReduceCopy real = new ReduceCopy(timing, operation.channel(), blockOf(operation, ownRail));
        for (Operand source : operation.sources()) {
          expand(source, piece, firstPieces, step, timing, real.sources());
        }
        for (Operand target : operation.targets()) {
          expand(target, piece, firstPieces, step, timing, real.targets());
        }
        if (!real.sources().isEmpty() && !real.targets().isEmpty()) {
          step.operations.add(isFinalSum ? real.asFinalSum() : real);
        }
      }
    }
  }

  /** Adds the real operands of one piece of a block to a list. */
  private void expand(
      Operand block,
      int piece,
      List<Operand> firstPieces,
      ProgramStep step,
      Timing timing,
      List<Operand> real) {
    int index = block.index();
    switch (block.area()) {
      case FIFO ->
          real.add(
              ProgramStep.moved(Operand.piece(block.fifo(), index * width + piece), firstPieces));
      case SCRATCH -> real.add(SCRATCH.at(index * width + piece));
      case INPUT -> {
        for (Holder holder : hierarchy.sources(kind, root, machine, ownRail, index, piece)) {
          Operand input =
              holder.rank() == rank
                  ? INPUT.at(holder.part())
                  : step.extend(holder.rank(), IN, timing, 1);
          real.add(input.unscaled());
        }
      }
      case OUTPUT -> {
        for (Holder holder : hierarchy.targets(kind, root, machine, ownRail, index, piece)) {
          real.add(
              holder.rank() == rank
                  ? OUTPUT.at(holder.part())
                  : step.extend(holder.rank(), OUT, timing, 1));
        }
      }
    }
  }

  /** Returns a step in which the first leader hears from all local peers, or they from it. */
  private ProgramStep emptyMessages(boolean toLeader, Timing timing) {
    ProgramStep step = new ProgramStep();
    for (int peer :
        ownRail == 0 ? localRanks.subList(1, localRanks.size()) : localRanks.subList(0, 1)) {
      step.extend(peer, toLeader == (ownRail == 0) ? IN : OUT, timing, 0);
    }
    return step;
  }

  /** Returns the rank to which the others push a rail's block, or from which they collect it. */
  private int localPeerOf(ReduceCopy operation, int rail) {
    return rootRelays == null ? localRanks.get(rail) : rootRelays.relayOf(operation, rail);
  }

  /**
   * Returns the rails whose blocks this rank pushes or collects. Ranks begin with different ones,
   * to spread the load, unless there are relays. A message to or from one may hold two rails'
   * pieces, in rail order.
   */
  private List<Integer> otherRails(ReduceCopy operation) {
    int first = rootRelays == null ? ownRail + 1 : 0;
    List<Integer> rails = new ArrayList<>();
    for (int i = 0; i < hierarchy.rails; i++) {
      int rail = (first + i) % hierarchy.rails;
      if (localPeerOf(operation, rail) != rank) {
        rails.add(rail);
      }
    }
    return rails;
  }

  private int blockOf(ReduceCopy operation, int rail) {
    return kind.hasParts()
        ? operation.channel()
        : (operation.channel() * hierarchy.rails + rail) * blocks + operation.block();
  }

  private static boolean uses(ProgramStep step, OperandArea area) {
    for (ReduceCopy operation : step.operations) {
      if (find(area == INPUT ? operation.sources() : operation.targets(), area) != null) {
        return true;
      }
    }
    return false;
  }

  private static @Nullable Operand find(List<Operand> operands, OperandArea area) {
    for (Operand operand : operands) {
      if (operand.area() == area) {
        return operand;
      }
    }
    return null;
  }
}
