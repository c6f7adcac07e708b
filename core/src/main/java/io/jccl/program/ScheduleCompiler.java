package io.jccl.program;

import static io.jccl.program.Operand.OperandArea.INPUT;
import static io.jccl.program.Operand.OperandArea.OUTPUT;
import static io.jccl.program.Operand.OperandArea.SCRATCH;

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
  int maxChunksPerMessage(int blocks) {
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

  Schedule schedule(int channel, int rank, int root) {
    List<Integer> order = orders.get(channel);
    return algorithm.schedule(
        kind, order.size(), order.indexOf(rank), order.indexOf(root), channel % 2);
  }

  /**
   * As on the host, inputs are scaled and rounded before they travel, and sums are divided last.
   */
  Program program(int rank, int root, boolean scales, boolean divides) {
    int phases = algorithm == Algorithm.TREE ? Math.min(2, orders.size()) : 1;
    List<ProgramStep> all = new ArrayList<>();
    for (int phase = 0; phase < phases; phase++) {
      List<ProgramStep> steps = sideBySide(phase, phases, rank, root);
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
    List<ProgramStep> steps = channelSteps(first, rank, root);
    for (int channel = first + stride; channel < orders.size(); channel += stride) {
      List<ProgramStep> more = channelSteps(channel, rank, root);
      IntStream.range(0, steps.size()).forEach(i -> steps.get(i).merge(more.get(i)));
    }
    return steps;
  }

  private List<ProgramStep> channelSteps(int channel, int rank, int root) {
    return new ChannelCompiler(kind, schedule(channel, rank, root), orders.get(channel), channel)
        .steps();
  }

  /** An operand, distinguished from the same index on another channel. */
  private record ChannelOperand(Operand operand, int block) {}

  /** A sum that is only passed on need not be stored. */
  private static void dropDeadStores(List<ProgramStep> steps) {
    Set<ChannelOperand> read = new HashSet<>();
    Set<ChannelOperand> overwritten = new HashSet<>();
    for (ProgramStep step : steps.reversed()) {
      step.operations
          .reversed()
          .replaceAll(
              operation -> {
                List<Operand> live = new ArrayList<>();
                for (Operand target : operation.targets()) {
                  ChannelOperand memory = new ChannelOperand(target, operation.block());
                  boolean isResult = target.area() == OUTPUT && overwritten.add(memory);
                  if (read.remove(memory)
                      || isResult
                      || target.area() == Operand.OperandArea.FIFO) {
                    live.add(target);
                  }
                }
                operation
                    .sources()
                    .forEach(source -> read.add(new ChannelOperand(source, operation.block())));
                return operation.withTargets(live);
              });
    }
  }

  private static void scaleInputs(ProgramStep step) {
    Operand scaled = SCRATCH.block(-1); // until the scratch is packed
    List<ReduceCopy> given = List.copyOf(step.operations);
    step.operations.clear();
    for (ReduceCopy operation : given) {
      List<Operand> sources = new ArrayList<>(operation.sources());
      if (sources.getFirst().area() != INPUT) {
        step.operations.add(operation);
      } else if (sources.size() == 1) {
        step.operations.add(
            new ReduceCopy(ReduceCopy.SCALES, operation.block(), sources, operation.targets()));
      } else {
        Operand input = sources.set(0, scaled);
        step.operations.add(
            new ReduceCopy(ReduceCopy.SCALES, operation.block(), List.of(input), List.of(scaled)));
        step.operations.add(new ReduceCopy(0, operation.block(), sources, operation.targets()));
      }
    }
  }

  private static void packScratch(List<ProgramStep> steps) {
    Map<Operand, Operand> packed = new HashMap<>();
    for (ProgramStep step : steps) {
      step.operations.replaceAll(
          operation ->
              new ReduceCopy(
                  operation.mode(),
                  operation.block(),
                  pack(operation.sources(), packed),
                  pack(operation.targets(), packed)));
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
    Set<ChannelOperand> results = new LinkedHashSet<>();
    steps.stream()
        .flatMap(step -> step.operations.stream())
        .forEach(
            operation ->
                operation
                    .targets()
                    .forEach(to -> results.add(new ChannelOperand(to, operation.block()))));
    ProgramStep step = new ProgramStep(false);
    for (ChannelOperand result : results) {
      if (result.operand.area() == OUTPUT) {
        List<Operand> operand = List.of(result.operand);
        step.operations.add(new ReduceCopy(ReduceCopy.DIVIDES, result.block, operand, operand));
      }
    }
    return step;
  }
}
