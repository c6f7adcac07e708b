package io.jccl.program;

import io.jccl.call.Call;
import io.jccl.call.CallKind;
import io.jccl.plan.ClusterShape;
import io.jccl.plan.Plan;
import io.jccl.plan.Planner;
import io.jccl.plan.SharedSettings;
import io.jccl.schedule.Algorithm;
import io.jccl.settings.AlgoProtoFilter;
import io.jccl.settings.LogSubsystem;
import io.jccl.settings.Settings;
import io.jccl.trace.Log;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.EnumSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * Chooses how a collective runs on the GPU, and caches one rank's programs. A choice depends only
 * on the call's signature and count, so all ranks make the same one. It is not thread-safe.
 */
public final class GpuPlanner {
  /** The scratch memory that a rank needs for a schedule's partial sums. */
  public static final int SCRATCH_BYTES = 8 << 20;

  /** From here on, the bytes that a second round saves are worth more than its trip. */
  private static final int LARGE_BYTES = 256 << 10;

  /** An operation has at most 32 sources: the ranks of a machine, and the FIFOs of a step. */
  public static final int MAX_RANKS_WITH_RAILS = 32 - ScheduleCompiler.MAX_FIFOS;

  private record CachedProgram(long key, BoundsCheckedProgram program) {}

  private final int rank;
  private final int size;
  private final GpuTopology topology;
  private final Settings settings;
  private final GpuPlanModel model;
  private final Planner planner;
  private final ScheduledPrograms scheduledPrograms;
  private final Set<CallKind> scheduledKinds = EnumSet.noneOf(CallKind.class);
  private final List<CachedProgram> cache = new ArrayList<>();

  /** Null unless calls log their plans. */
  private final @Nullable Log log;

  /** Creates a planner that logs nothing. */
  public GpuPlanner(int rank, GpuTopology topology, Settings settings) {
    this(rank, topology, settings, null);
  }

  public GpuPlanner(int rank, GpuTopology topology, Settings settings, @Nullable Log log) {
    this.log = log != null && log.isEnabled(LogSubsystem.TUNING) ? log : null;
    this.rank = rank;
    this.topology = topology;
    this.settings = settings;
    size = topology.layout().size();
    int maxLocalRanks = Arrays.stream(topology.layout().ranksPerMachine()).max().orElseThrow();
    Hierarchy hierarchy =
        topology.spansMachines() && maxLocalRanks <= MAX_RANKS_WITH_RAILS
            ? Hierarchy.of(topology.layout())
            : Hierarchy.flat(topology.rings().getFirst());
    model = new GpuPlanModel(topology, hierarchy, settings);
    ClusterShape machines = ClusterShape.of(topology.layout().ranksPerMachine());
    planner = Planner.forGpus(settings, machines, hierarchy.cluster, model);
    scheduledPrograms = new ScheduledPrograms(topology, hierarchy, model);
    boolean isOrdered = settings.get(Settings.DETERMINISTIC);
    if (isOrdered && size > AllPairsPrograms.MAX_RANKS) {
      throw new IllegalArgumentException(
          "JCCL_DETERMINISTIC is set for %d ranks with GPUs; expected at most %d"
              .formatted(size, AllPairsPrograms.MAX_RANKS));
    }
    for (CallKind kind : CallKind.values()) {
      if (size == 1 || Algorithm.supporting(kind).isEmpty() || (isOrdered && kind.reduces())) {
        continue;
      }
      if (topology.spansMachines()
          || size > AllPairsPrograms.MAX_RANKS
          || (isForced(settings, kind) && !isOneChain(kind))) {
        scheduledKinds.add(kind);
      }
    }
    Optional<AlgoProtoFilter> filter = settings.find(Settings.ALGO);
    if (size > 1
        && filter.isPresent()
        && !filter.get().allows(CallKind.ALL_REDUCE.toString(), "NVLS")) {
      // The all-pairs programs never ask the planner.
      Planner.warnIfIgnored(settings, CallKind.ALL_REDUCE);
    }
  }

  /** A number that differs between two ranks if their settings give a call different programs. */
  public int fingerprint() {
    StringBuilder choices = new StringBuilder();
    for (CallKind kind : scheduledKinds) {
      choices.append(kind).append(planner.candidates(kind));
    }
    if (hasSchedules()) {
      SharedSettings.affectingPlans(settings).forEach(setting -> choices.append(setting.effect()));
    }
    return choices.toString().hashCode();
  }

  /** All pairs at once is what NCCL calls NVLS, so a list that leaves that out asks for more. */
  private static boolean isForced(Settings settings, CallKind kind) {
    Optional<AlgoProtoFilter> filter = settings.find(Settings.ALGO);
    return filter.isPresent()
        && !filter.get().allows(kind.toString(), "NVLS")
        && !Planner.listed(settings, kind).isEmpty();
  }

  /**
   * Whether the settings ask for one tree on one channel, as vLLM's batch-invariant mode does to
   * fix the order of additions. Within a machine, NCCL's tree is a chain through the ranks. A
   * direct collective adds in such an order too, at any length.
   */
  private boolean isOneChain(CallKind kind) {
    return settings.channels(2) == 1
        && Planner.listed(settings, kind).equals(List.of(Algorithm.TREE));
  }

  /** Whether any call may run a schedule. */
  public boolean hasSchedules() {
    return !scheduledKinds.isEmpty();
  }

  GpuPlanModel model() {
    return model;
  }

  /** Returns what chooses among the schedules. */
  public Planner planner() {
    return planner;
  }

  /** Returns the plan of a call, or null if it runs an all-pairs program or a direct kernel. */
  public @Nullable Plan plan(Call call) {
    return scheduledKinds.contains(call.kind) ? planner.plan(call.kind, bytesOf(call)) : null;
  }

  /** Returns the size of a call's larger buffer. */
  private long bytesOf(Call call) {
    return call.bytes() * (call.kind.hasParts() ? size : 1);
  }

  /** Returns a call's program, and sets the chunk layout of its data. */
  public Program prepare(Call call, ChunkLayout layout) {
    Plan plan = plan(call);
    return plan == null ? allPairs(call, layout) : scheduled(call, plan, layout);
  }

  /** Returns the chunk layout that a call would have with some plan. */
  public ChunkLayout layoutOf(Call call, Plan plan) {
    ChunkLayout layout = new ChunkLayout();
    scheduledPrograms.cut(call, plan, layout);
    return layout;
  }

  /** Returns the program that some rank would run for a call with some plan, without caching it. */
  public Program programOf(int rank, Call call, Plan plan) {
    boolean usesPackets = scheduledPrograms.cut(call, plan, new ChunkLayout());
    return scheduledPrograms.compile(rank, call, plan, usesPackets);
  }

  private Program allPairs(Call call, ChunkLayout layout) {
    boolean isTwoShot = !call.kind.hasParts() && size > 2 && call.bytes() >= LARGE_BYTES;
    layout.cut(
        call.bytes(), isTwoShot ? size : 1, topology.anySlotBytes(), Program.CHUNKS_PER_BATCH);
    long key = key(call, -1, 1, 1, isTwoShot);
    BoundsCheckedProgram program = find(key);
    if (program == null) {
      AllPairsPrograms pairs = new AllPairsPrograms(call.kind, size, rank, call.peer);
      program = add(key, isTwoShot ? pairs.twoShot() : pairs.oneShot());
    }
    return program.get(call.kind, layout);
  }

  private Program scheduled(Call call, Plan plan, ChunkLayout layout) {
    boolean usesPackets = scheduledPrograms.cut(call, plan, layout);
    if (log != null) {
      String chosenBy = planner.chosenBy(call.kind, bytesOf(call));
      log.info(
          LogSubsystem.TUNING,
          plan.describe(call.kind, bytesOf(call), "GPU chunks", layout.chunkBytes, chosenBy));
    }
    long key = programKey(call, plan, usesPackets);
    BoundsCheckedProgram program = find(key);
    if (program == null) {
      program = add(key, scheduledPrograms.compile(rank, call, plan, usesPackets));
    }
    return program.get(call.kind, layout);
  }

  /** Returns a number that is equal for two calls if they run the same program. */
  public long programKey(Call call, Plan plan) {
    return programKey(call, plan, scheduledPrograms.cut(call, plan, new ChunkLayout()));
  }

  private long programKey(Call call, Plan plan, boolean usesPackets) {
    int messageBlocks = model.shape(plan, call.kind).maxMessageBlocks();
    return key(call, plan.algorithm().ordinal(), plan.channels(), messageBlocks, usesPackets);
  }

  private static long key(
      Call call, int algorithm, int channels, int messageBlocks, boolean variant) {
    return (long) call.peer << 42
        | (long) messageBlocks << 22
        | (long) channels << 12
        | (algorithm + 1) << 8
        | call.kind.ordinal() << 1
        | (variant ? 1 : 0);
  }

  private BoundsCheckedProgram add(long key, Program program) {
    cache.add(new CachedProgram(key, new BoundsCheckedProgram(program, rank, topology)));
    return cache.getLast().program;
  }

  private @Nullable BoundsCheckedProgram find(long key) {
    for (int i = cache.size() - 1; i >= 0; i--) {
      if (cache.get(i).key == key) {
        return cache.get(i).program;
      }
    }
    return null;
  }
}
