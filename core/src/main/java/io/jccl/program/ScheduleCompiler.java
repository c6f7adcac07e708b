package io.jccl.program;

import static io.jccl.program.Operand.Area.INPUT;
import static io.jccl.program.Operand.Area.OUTPUT;
import static io.jccl.program.Operand.Area.SCRATCH;

import io.jccl.call.CallKind;
import io.jccl.schedule.Algorithm;
import io.jccl.schedule.Schedule;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.IntStream;

/**
 * Compiles an algorithm's schedules into a program. The data may be spread over several channels,
 * each with a {@link ChannelCompiler}: rings through the ranks in different orders, which run
 * concurrently, or the two trees, which alternate.
 */
final class ScheduleCompiler {
  private final CallKind kind;
  private final Algorithm algorithm;
  private final List<List<Integer>> orders;

  /** {@code orders} has the ranks of each channel. Only those of a whole ring may differ. */
  ScheduleCompiler(CallKind kind, Algorithm algorithm, List<List<Integer>> orders) {
    this.kind = kind;
    this.algorithm = algorithm;
    this.orders = orders;
  }

  /**
   * Returns the most pieces in any rank's message. No rank needs more scratch blocks than this plus
   * one.
   *
   * @param blocks the number of blocks in the schedule
   */
  int widest(int blocks) {
    return switch (algorithm) {
      case HALVING, PAT, DOUBLING -> blocks;
      case TREE -> Math.ceilDiv(orders.size(), 2);
      case STAR, PAIRWISE -> 1;
      case RING -> {
        List<List<Integer>> hops = new ArrayList<>();
        for (List<Integer> ring : orders) {
          IntStream.range(0, ring.size())
              .forEach(i -> hops.add(List.of(ring.get(i), ring.get((i + 1) % ring.size()))));
        }
        yield orders.size() == 1
            ? 1
            : hops.stream().mapToInt(hop -> Collections.frequency(hops, hop)).max().orElseThrow();
      }
    };
  }

  Schedule schedule(int rail, int rank, int root) {
    List<Integer> order = orders.get(rail);
    return algorithm.schedule(
        kind, order.size(), order.indexOf(rank), order.indexOf(root), rail % 2);
  }

  /**
   * As on the host, inputs are scaled and rounded before they travel, and sums are divided last.
   */
  Program program(int rank, int root, boolean scales, boolean divides) {
    int turns = algorithm == Algorithm.TREE ? Math.min(2, orders.size()) : 1;
    List<ProgramStep> all = new ArrayList<>();
    for (int turn = 0; turn < turns; turn++) {
      List<ProgramStep> steps = sideBySide(turn, turns, rank, root);
      dropDeadStores(steps);
      if (scales) {
        steps.forEach(ScheduleCompiler::scaleInputs);
      }
      packScratch(steps);
      all.addAll(steps);
    }
    if (divides && kind.usesRecvBuffer(rank == root)) {
      all.add(division(all));
    }
    return new Program(all);
  }

  private List<ProgramStep> sideBySide(int first, int stride, int rank, int root) {
    List<ProgramStep> steps = railSteps(first, rank, root);
    for (int rail = first + stride; rail < orders.size(); rail += stride) {
      List<ProgramStep> more = railSteps(rail, rank, root);
      IntStream.range(0, steps.size()).forEach(i -> steps.get(i).absorb(more.get(i)));
    }
    return steps;
  }

  private List<ProgramStep> railSteps(int rail, int rank, int root) {
    return new ChannelCompiler(kind, schedule(rail, rank, root), orders.get(rail), rail).steps();
  }

  /** An operand, distinguished from the same index on another channel. */
  private record Memory(Operand operand, int block) {}

  /** A sum that is only passed on need not be stored. */
  private static void dropDeadStores(List<ProgramStep> steps) {
    Set<Memory> read = new HashSet<>();
    Set<Memory> overwritten = new HashSet<>();
    for (ProgramStep step : steps.reversed()) {
      step.cells
          .reversed()
          .replaceAll(
              cell -> {
                List<Operand> live = new ArrayList<>();
                for (Operand target : cell.targets()) {
                  Memory memory = new Memory(target, cell.block());
                  boolean isResult = target.area() == OUTPUT && overwritten.add(memory);
                  if (read.remove(memory) || isResult || target.area() == Operand.Area.PORT) {
                    live.add(target);
                  }
                }
                cell.sources().forEach(source -> read.add(new Memory(source, cell.block())));
                return cell.to(live);
              });
    }
  }

  private static void scaleInputs(ProgramStep step) {
    Operand scaled = SCRATCH.block(-1); // until the scratch is packed
    List<ReduceCopy> given = List.copyOf(step.cells);
    step.cells.clear();
    for (ReduceCopy cell : given) {
      List<Operand> sources = new ArrayList<>(cell.sources());
      if (sources.getFirst().area() != INPUT) {
        step.cells.add(cell);
      } else if (sources.size() == 1) {
        step.cells.add(new ReduceCopy(ReduceCopy.SCALES, cell.block(), sources, cell.targets()));
      } else {
        Operand input = sources.set(0, scaled);
        step.cells.add(
            new ReduceCopy(ReduceCopy.SCALES, cell.block(), List.of(input), List.of(scaled)));
        step.cells.add(new ReduceCopy(0, cell.block(), sources, cell.targets()));
      }
    }
  }

  private static void packScratch(List<ProgramStep> steps) {
    Map<Operand, Operand> packed = new HashMap<>();
    for (ProgramStep step : steps) {
      step.cells.replaceAll(
          cell ->
              new ReduceCopy(
                  cell.mode(),
                  cell.block(),
                  pack(cell.sources(), packed),
                  pack(cell.targets(), packed)));
    }
  }

  private static List<Operand> pack(List<Operand> operands, Map<Operand, Operand> packed) {
    return operands.stream()
        .map(
            operand ->
                operand.area() == SCRATCH
                    ? packed.computeIfAbsent(operand, _ -> SCRATCH.block(packed.size()))
                    : operand)
        .toList();
  }

  private static ProgramStep division(List<ProgramStep> steps) {
    Set<Memory> results = new LinkedHashSet<>();
    steps.stream()
        .flatMap(step -> step.cells.stream())
        .forEach(cell -> cell.targets().forEach(to -> results.add(new Memory(to, cell.block()))));
    ProgramStep step = new ProgramStep(false);
    for (Memory result : results) {
      if (result.operand.area() == OUTPUT) {
        List<Operand> operand = List.of(result.operand);
        step.cells.add(new ReduceCopy(ReduceCopy.DIVIDES, result.block, operand, operand));
      }
    }
    return step;
  }
}
