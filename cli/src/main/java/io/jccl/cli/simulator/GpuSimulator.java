package io.jccl.cli.simulator;

import io.jccl.DataType;
import io.jccl.call.Call;
import io.jccl.call.CallKind;
import io.jccl.call.ReduceOpKind;
import io.jccl.cuda.plan.FifoLayout;
import io.jccl.cuda.plan.GridSizer;
import io.jccl.cuda.plan.ProgramLinks;
import io.jccl.peers.RankLayout;
import io.jccl.plan.LinkModel;
import io.jccl.plan.Plan;
import io.jccl.plan.Planner;
import io.jccl.program.ChunkLayout;
import io.jccl.program.FifoAccess;
import io.jccl.program.GpuPlanner;
import io.jccl.program.GpuTopology;
import io.jccl.program.Program;
import io.jccl.program.ProgramStep;
import io.jccl.schedule.Algorithm;
import io.jccl.settings.Settings;
import java.util.Arrays;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.function.IntBinaryOperator;
import java.util.stream.IntStream;

/** Predicts one collective on GPUs, from the plans and programs that a job would have. */
public final class GpuSimulator {
  private static final int MULTIPROCESSORS = 132;

  /** Further chunks each take the same time, so only this many, and half as many, are followed. */
  private static final int MAX_CHUNKS = 64;

  /**
   * What a plan comes to.
   *
   * @param blocks the thread blocks of a rank's kernel
   * @param adapterBytes what each adapter of the busiest machine sends
   */
  public record Counts(int blocks, int chunkBytes, List<Long> adapterBytes) {}

  private final GpuMachine machine;
  private final int machines;
  private final CallKind kind;
  private final GridSizer grid;
  private final GpuTopology topology;
  private final GpuPlanner gpuPlanner;

  /** The programs of the simulated ranks, by their keys and then by rank. */
  private final Map<Long, Map<Integer, Program>> programs = new HashMap<>();

  /**
   * Describes a cluster. Rates are in bytes per second.
   *
   * @param latency the one-way latency between machines, in seconds
   */
  public GpuSimulator(
      GpuMachine machine,
      int machines,
      double adapterRate,
      double latency,
      CallKind kind,
      Settings settings) {
    this.machine = machine;
    this.machines = machines;
    this.kind = kind;
    RankLayout layout = new RankLayout(machines * machine.gpus(), rank -> rank / machine.gpus());
    grid = GridSizer.of(layout.size(), MULTIPROCESSORS, settings);
    ProgramLinks links =
        new ProgramLinks(
            layout,
            List.of(IntStream.range(0, layout.size()).boxed().toList()),
            List.of(),
            LinkModel.local(machine.peerRate().isPcie(), 1e9 * machine.peerRate().gigabytes()),
            LinkModel.network(false, latency, adapterRate / machine.gpusPerAdapter()),
            false);
    int areas = Math.max(1, machine.gpus() - 1);
    topology = links.topology(grid, FifoLayout.forPrograms(grid, areas, false));
    gpuPlanner = new GpuPlanner(0, topology, settings);
  }

  public Planner planner() {
    return gpuPlanner.planner();
  }

  /** Returns the time of a call that has {@code bytes} in its larger buffer. */
  public double seconds(Plan plan, long bytes) {
    Call call = callOf(bytes);
    ChunkLayout layout = gpuPlanner.layoutOf(call, plan);
    int chunks = layout.chunks;
    if (chunks <= MAX_CHUNKS) {
      return seconds(call, plan, layout);
    }
    layout.chunks = MAX_CHUNKS / 2;
    double half = seconds(call, plan, layout);
    layout.chunks = MAX_CHUNKS;
    double all = seconds(call, plan, layout);
    return all + (all - half) * (chunks - MAX_CHUNKS) / (MAX_CHUNKS / 2.0);
  }

  private double seconds(Call call, Plan plan, ChunkLayout layout) {
    ProgramSimulator simulator = new ProgramSimulator(topology, layout, call.bytes());
    IntBinaryOperator links = linksOf(plan.algorithm());
    programsOf(call, plan)
        .forEach(
            (rank, program) -> {
              int blocks = grid.programBlocks(program, layout, grid.blockLimit());
              simulator.add(rank, program, blocks, isOnRootsMachine(rank), links);
            });
    return simulator.seconds();
  }

  private IntBinaryOperator linksOf(Algorithm algorithm) {
    if (!Simulator.isSymmetric(algorithm, kind, machines)) {
      return (from, to) -> from * machines + to;
    }
    boolean exchangesInPairs =
        Integer.bitCount(machines) == 1
            && algorithm != Algorithm.RING
            && kind != CallKind.ALL_TO_ALL;
    // The ring of a limited halving joins the first machine to those at a distance on either side.
    return exchangesInPairs
        ? (from, to) -> Math.min(from ^ to, machines - (from ^ to))
        : (from, to) -> Math.floorMod(to - from, machines);
  }

  private boolean isOnRootsMachine(int rank) {
    return kind.hasRoot() && rank < machine.gpus();
  }

  private Map<Integer, Program> programsOf(Call call, Plan plan) {
    int simulated = Simulator.isSymmetric(plan.algorithm(), kind, machines) ? 1 : machines;
    return programs.computeIfAbsent(
        gpuPlanner.programKey(call, plan),
        _ -> {
          Map<Integer, Program> byRank = new TreeMap<>();
          for (int rank = 0; rank < simulated * machine.gpus(); rank++) {
            if (rank % machine.gpus() == 0 || isOnRootsMachine(rank)) {
              byRank.put(rank, gpuPlanner.programOf(rank, call, plan));
            }
          }
          return byRank;
        });
  }

  public Counts counts(Plan plan, long bytes) {
    Call call = callOf(bytes);
    ChunkLayout layout = gpuPlanner.layoutOf(call, plan);
    Map.Entry<Integer, Program> busiestRank =
        Collections.max(
            programsOf(call, plan).entrySet(),
            Comparator.comparingLong(
                rank -> bytesSent(rank.getValue(), rank.getKey() / machine.gpus(), layout, call)));
    int busiest = busiestRank.getKey() / machine.gpus();
    long[] adapterBytes = new long[machine.adapters()];
    for (int gpu = 0; gpu < machine.gpus(); gpu++) {
      Program program = gpuPlanner.programOf(busiest * machine.gpus() + gpu, call, plan);
      adapterBytes[machine.adapterOfGpu().get(gpu)] += bytesSent(program, busiest, layout, call);
    }
    return new Counts(
        grid.programBlocks(busiestRank.getValue(), layout, grid.blockLimit()),
        layout.chunkBytes,
        Arrays.stream(adapterBytes).boxed().toList());
  }

  private long bytesSent(Program program, int ownMachine, ChunkLayout layout, Call call) {
    long sent = 0;
    for (ProgramStep step : program.steps()) {
      for (FifoAccess fifo : step.fifos()) {
        if (fifo.sends() && fifo.peer() / machine.gpus() != ownMachine) {
          sent += (layout.chunks - 1L) * layout.messageBytes(fifo.pieces(), 0, call.bytes());
          sent += layout.messageBytes(fifo.pieces(), layout.chunks - 1, call.bytes());
        }
      }
    }
    return sent;
  }

  /** The root is the first machine's last rank, so that the simulated rail is not its own. */
  private Call callOf(long bytes) {
    Call call = new Call();
    call.reset(kind, DataType.UINT8, ReduceOpKind.SUM, kind.hasRoot() ? machine.gpus() - 1 : 0);
    call.count = kind.hasParts() ? bytes / topology.layout().size() : bytes;
    return call;
  }
}
