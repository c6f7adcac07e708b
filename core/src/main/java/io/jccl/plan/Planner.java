package io.jccl.plan;

import static java.util.stream.Collectors.joining;

import io.jccl.call.CallKind;
import io.jccl.schedule.Algorithm;
import io.jccl.settings.AlgoProtoFilter;
import io.jccl.settings.Settings;
import io.jccl.trace.Log;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Chooses how to run a call. Of the algorithms that the settings allow, it takes the one that
 * {@code jccl tune} found fastest, or else the one with the lowest predicted time. Nothing here
 * depends on the local machine, so all ranks choose the same. One thread at a time may use a
 * planner.
 */
public final class Planner {
  /**
   * With more machines than this, a star's root would need too many connections for the time that
   * the star saves.
   */
  private static final int MAX_STAR_MACHINES = 8;

  /** Calls share a plan if their sizes agree in this many bits after the leading one. */
  private static final int SIZE_CLASS_BITS = 2;

  private final Settings settings;
  private final ClusterShape cluster;
  private final PlanModel model;
  private final boolean hasTuningFile;
  private final FastestAlgorithms fastest;
  private final Map<CallKind, @Nullable Plan[]> plans = new EnumMap<>(CallKind.class);
  private @Nullable Algorithm forced;

  /** Creates a planner for host memory on the default network. */
  public Planner(Settings settings, ClusterShape cluster) {
    this(settings, cluster, NetworkModel.DEFAULT);
  }

  /** Creates a planner for host memory. {@code JCCL_TUNING_FILE} overrides the estimate. */
  public Planner(Settings settings, ClusterShape cluster, NetworkModel estimate) {
    this(settings, cluster, TuningFile.of(settings), estimate);
  }

  /** Creates a planner for host memory that uses the given tuning instead of the file's. */
  public Planner(Settings settings, ClusterShape cluster, Optional<Tuning> tuning) {
    this(settings, cluster, tuning, NetworkModel.DEFAULT);
  }

  private Planner(
      Settings settings, ClusterShape cluster, Optional<Tuning> tuning, NetworkModel estimate) {
    this(
        settings,
        cluster,
        new HostPlanModel(settings, cluster, tuning.map(Tuning::network).orElse(estimate)),
        tuning.map(measured -> measured.onHost(cluster)));
  }

  /** {@code fastest} is empty if there is no tuning file. */
  private Planner(
      Settings settings,
      ClusterShape cluster,
      PlanModel model,
      Optional<FastestAlgorithms> fastest) {
    this.settings = settings;
    this.cluster = cluster;
    this.model = model;
    this.fastest = fastest.orElse(FastestAlgorithms.NONE);
    hasTuningFile = fastest.isPresent();
  }

  /**
   * Creates a planner for GPU memory.
   *
   * @param machines the communicator's shape
   * @param scheduled the shape that the schedules see, in which each rank may act as a machine
   */
  public static Planner forGpus(
      Settings settings, ClusterShape machines, ClusterShape scheduled, PlanModel model) {
    return new Planner(
        settings, scheduled, model, TuningFile.of(settings).map(tuning -> tuning.onGpus(machines)));
  }

  /**
   * Throws if there is a tuning file and it was made for another cluster shape. Warns if {@code
   * NCCL_ALGO} has an entry for a collective that excludes all of its algorithms.
   */
  public static void check(Settings settings, int[] ranksOnEachMachine) {
    if (settings.isSet(Settings.ALGO)) {
      for (CallKind kind : CallKind.values()) {
        if (settings.get(Settings.ALGO).hasEntryFor(kind.toString())) {
          warnIfIgnored(settings, kind);
        }
      }
    }
    Optional<Tuning> tuning = TuningFile.of(settings);
    if (tuning.isPresent()
        && !tuning.get().cluster().hasSameRanks(ClusterShape.of(ranksOnEachMachine))) {
      throw new IllegalArgumentException(
          "%s=%s is from another cluster: it is for %s, and this job has %s; run jccl tune here"
              .formatted(
                  Settings.TUNING_FILE.name(),
                  settings.get(Settings.TUNING_FILE),
                  tuning.get().cluster(),
                  ClusterShape.of(ranksOnEachMachine)));
    }
  }

  /** Returns a short text that is equal on two ranks if and only if they loaded the same tuning. */
  public static String fingerprint(Settings settings) {
    Optional<Tuning> tuning = TuningFile.of(settings);
    return tuning.isPresent() ? "checksum " + TuningFile.checksum(tuning.get()) : "none";
  }

  /** Returns the algorithms of a collective that {@code NCCL_ALGO} does not exclude. */
  public static List<Algorithm> listed(Settings settings, CallKind kind) {
    List<Algorithm> listed = Algorithm.supporting(kind);
    Optional<AlgoProtoFilter> filter = settings.find(Settings.ALGO);
    if (filter.isPresent()) {
      listed.removeIf(algorithm -> !filter.get().allows(kind.toString(), algorithm.name()));
    }
    return listed;
  }

  /** Returns the plan for a call whose larger buffer has this many bytes. */
  public Plan plan(CallKind kind, long bytes) {
    @Nullable Plan[] cached = plans.get(kind);
    if (cached == null) {
      cached = new Plan[Long.SIZE << SIZE_CLASS_BITS];
      plans.put(kind, cached);
    }
    int coarse = coarseBits(bytes);
    int sizeClass = (coarse << SIZE_CLASS_BITS) + (int) (roundUp(bytes) >> coarse);
    Plan plan = cached[sizeClass];
    if (plan == null) {
      plan = choose(kind, roundUp(bytes));
      cached[sizeClass] = plan;
    }
    return plan;
  }

  /**
   * Makes later calls use one algorithm, so that {@code jccl tune} can time them all on one
   * communicator. All ranks must force the same, and only call the collectives that have it.
   */
  public void force(Algorithm algorithm) {
    forced = algorithm;
    plans.clear();
  }

  /** Returns what decides a call's algorithm, in words for the log. */
  public String chosenBy(CallKind kind, long bytes) {
    if (forced != null) {
      return "jccl tune";
    }
    if (allowed(settings, kind).size() == 1) {
      return Settings.ALGO.name();
    }
    if (winner(kind, roundUp(bytes)).isPresent()) {
      return "the tuning file's measurements";
    }
    return hasTuningFile ? "the tuning file's model" : "the default model";
  }

  /** Returns the plan that a call would have if an algorithm were forced. */
  public Plan planWith(Algorithm algorithm, CallKind kind, long bytes) {
    return model.planWith(algorithm, kind, roundUp(bytes));
  }

  /** Returns the algorithms that may be chosen for a collective; none if it runs no schedule. */
  public List<Algorithm> candidates(CallKind kind) {
    List<Algorithm> candidates = allowed(settings, kind);
    if (cluster.machines() > MAX_STAR_MACHINES
        && candidates.size() > 1
        && !ClusterShape.runsAmongAllRanks(kind)) {
      candidates.remove(Algorithm.STAR);
    }
    return candidates;
  }

  private Optional<Algorithm> winner(CallKind kind, long bytes) {
    return fastest.at(kind, bytes).filter(candidates(kind)::contains);
  }

  private Plan choose(CallKind kind, long bytes) {
    warnIfIgnored(settings, kind);
    Optional<Algorithm> winner = forced != null ? Optional.of(forced) : winner(kind, bytes);
    if (winner.isPresent()) {
      return planWith(winner.get(), kind, bytes);
    }
    List<Algorithm> candidates = candidates(kind);
    Plan best = planWith(candidates.getFirst(), kind, bytes);
    double bestSeconds = Double.POSITIVE_INFINITY;
    for (Algorithm algorithm : candidates) {
      Plan plan = planWith(algorithm, kind, bytes);
      double seconds = model.seconds(plan, kind, bytes);
      if (seconds < bestSeconds) {
        best = plan;
        bestSeconds = seconds;
      }
    }
    return best;
  }

  /**
   * Warns if {@code NCCL_ALGO} applies to a collective and excludes all of its algorithms. One
   * warning names all such collectives.
   */
  public static void warnIfIgnored(Settings settings, CallKind kind) {
    if (isIgnored(settings, kind)) {
      Log.warnUserOnce(
          "NCCL_ALGO=%s allows no algorithm that jccl has for %s. Using the fastest that it has"
              .formatted(
                  settings.effectiveText(Settings.ALGO),
                  Stream.of(CallKind.values())
                      .filter(each -> isIgnored(settings, each))
                      .map(CallKind::toString)
                      .collect(joining(", "))));
    }
  }

  /**
   * As in NCCL, a list that names no collective only applies to the collectives that have a ring.
   */
  private static boolean isIgnored(Settings settings, CallKind kind) {
    return settings.isSet(Settings.ALGO)
        && !Algorithm.supporting(kind).isEmpty()
        && listed(settings, kind).isEmpty()
        && (Algorithm.RING.supports(kind)
            || settings.get(Settings.ALGO).hasEntryFor(kind.toString()));
  }

  /**
   * Returns the listed algorithms, or all if the list has none for the collective. So {@code
   * NCCL_ALGO=Tree} does not break gather.
   */
  static List<Algorithm> allowed(Settings settings, CallKind kind) {
    List<Algorithm> listed = listed(settings, kind);
    return listed.isEmpty() ? Algorithm.supporting(kind) : listed;
  }

  /** Returns the largest size that shares a call's plan. */
  private static long roundUp(long bytes) {
    long unit = 1L << coarseBits(bytes);
    return Math.ceilDiv(bytes, unit) * unit;
  }

  private static int coarseBits(long bytes) {
    return Math.max(0, Long.SIZE - Long.numberOfLeadingZeros(bytes) - 1 - SIZE_CLASS_BITS);
  }
}
