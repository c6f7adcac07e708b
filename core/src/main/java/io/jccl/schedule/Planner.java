package io.jccl.schedule;

import io.jccl.call.Kind;
import io.jccl.settings.Selection;
import io.jccl.settings.Settings;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * Chooses how to run a call: of the algorithms that the settings allow, the one that {@code jccl
 * tune} found fastest, or else the one with the least predicted time. Nothing here depends on the
 * machine, so all ranks choose alike.
 */
public final class Planner {
  /** Beyond this, a star's root would hold too many connections for what the star saves. */
  private static final int WIDEST_STAR = 8;

  private static final int LARGEST_SEGMENT_BYTES = 4 << 20;

  /** Two ranks on loopback are faster with blocks of this size, which stay in the cache. */
  private static final int CACHED_BLOCK_BYTES = 256 << 10;

  /** Beside a block that takes as long as this many hops, they cost little. */
  private static final int HOPS_IN_A_BLOCK = 4;

  /** One keeps the link busy while the other waits between two segments. */
  private static final int USUAL_CHANNELS = 2;

  /** Calls share a plan if their sizes agree in this many bits after the leading one. */
  private static final int FINE_BITS = 2;

  private final Settings settings;
  private final Cluster cluster;
  private final Network network;

  private final boolean hasFile;

  /** Only if it was made for this cluster: a split's schedules were not timed. */
  private final Optional<Tuning> measured;

  private final Map<Kind, @Nullable Plan[]> plans = new EnumMap<>(Kind.class);

  /** A planner for one communicator, and one thread at a time. */
  public Planner(Settings settings, Cluster cluster) {
    this(settings, cluster, TuningFile.of(settings));
  }

  /** The same, with other knowledge of the cluster than {@code JCCL_TUNING_FILE}'s. */
  public Planner(Settings settings, Cluster cluster, Optional<Tuning> tuning) {
    this.settings = settings;
    this.cluster = cluster;
    measured =
        tuning.isPresent() && tuning.get().cluster().equals(cluster) ? tuning : Optional.empty();
    hasFile = tuning.isPresent();
    network = hasFile ? tuning.get().network() : Network.USUAL;
    checkAlgorithms(settings);
  }

  /** Throws unless the settings make sense for a job, and any tuning file was made for it. */
  public static void check(Settings settings, int[] ranksOnEachMachine) {
    checkAlgorithms(settings);
    Optional<Tuning> tuning = TuningFile.of(settings);
    if (tuning.isPresent() && !tuning.get().cluster().equals(Cluster.of(ranksOnEachMachine))) {
      throw new IllegalArgumentException(
          "%s=%s is from another cluster: it is for %s, and this job has %s; run jccl tune here"
              .formatted(
                  Settings.TUNING_FILE.name(),
                  settings.get(Settings.TUNING_FILE),
                  tuning.get().cluster(),
                  Cluster.of(ranksOnEachMachine)));
    }
  }

  /** A short text that is the same on two ranks just if they loaded the same tuning. */
  public static String fingerprint(Settings settings) {
    Optional<Tuning> tuning = TuningFile.of(settings);
    return tuning.isPresent() ? "checksum " + TuningFile.checksum(tuning.get()) : "none";
  }

  /** Those of a collective's algorithms that {@code NCCL_ALGO} does not rule out. */
  public static List<Algorithm> listed(Settings settings, Kind kind) {
    List<Algorithm> listed = Algorithm.serving(kind);
    Optional<Selection> selection = settings.find(Settings.ALGO);
    if (selection.isPresent()) {
      listed.removeIf(algorithm -> !selection.get().allows(kind.toString(), algorithm.name()));
    }
    return listed;
  }

  /** The plan for a call whose larger buffer has this many bytes. */
  public Plan plan(Kind kind, long bytes) {
    @Nullable Plan[] known = plans.get(kind);
    if (known == null) {
      known = new Plan[Long.SIZE << FINE_BITS];
      plans.put(kind, known);
    }
    int coarse = coarseBits(bytes);
    int sizeClass = (coarse << FINE_BITS) + (int) (roundUp(bytes) >> coarse);
    Plan plan = known[sizeClass];
    if (plan == null) {
      plan = choose(kind, roundUp(bytes));
      known[sizeClass] = plan;
    }
    return plan;
  }

  /** What decides a call's algorithm, in words for the log. */
  public String decider(Kind kind, long bytes) {
    if (allowed(settings, kind).size() == 1) {
      return Settings.ALGO.name();
    }
    if (winner(kind, roundUp(bytes)).isPresent()) {
      return "the tuning file's measurements";
    }
    return hasFile ? "the tuning file's model" : "the default model";
  }

  /** The plan that a call would have if an algorithm were forced. */
  public Plan cut(Algorithm algorithm, Kind kind, long bytes) {
    long largest = settings.find(Settings.BUFFSIZE).orElse(usualSegment(algorithm, kind));
    int least = settings.sockets(1);
    int channels = settings.channels(Math.max(least, USUAL_CHANNELS));
    // A call is only spread over channels for which it has no need if the user or the trees ask.
    int ways = algorithm == Algorithm.TREE ? channels : settings.channels(least);
    long whole = roundUp(bytes);
    long segment = Math.min(largest, Math.max(Network.SLICE, Math.ceilDiv(whole, ways)));
    return new Plan(algorithm, Math.clamp(Math.ceilDiv(whole, segment), 1, channels), segment);
  }

  /** The algorithms that may be chosen for a collective; none if it runs no schedule. */
  public List<Algorithm> candidates(Kind kind) {
    List<Algorithm> candidates = allowed(settings, kind);
    if (cluster.machines() > WIDEST_STAR
        && candidates.size() > 1
        && !Cluster.runsAmongAllRanks(kind)) {
      candidates.remove(Algorithm.STAR);
    }
    return candidates;
  }

  /**
   * Trees and chains fill anew for each segment, and so want few. The others want a block a rank.
   */
  private int usualSegment(Algorithm algorithm, Kind kind) {
    if (algorithm == Algorithm.TREE || algorithm == Algorithm.STAR || kind.hasRoot()) {
      return LARGEST_SEGMENT_BYTES;
    }
    long hiding = (long) (HOPS_IN_A_BLOCK * network.hop() * network.bandwidth());
    long block = Math.clamp(Long.highestOneBit(hiding), CACHED_BLOCK_BYTES, LARGEST_SEGMENT_BYTES);
    long blocks = Integer.highestOneBit(2 * cluster.scheduleSize(kind) - 1);
    return (int) Math.min(LARGEST_SEGMENT_BYTES, blocks * block);
  }

  private Optional<Algorithm> winner(Kind kind, long bytes) {
    return measured.isPresent()
        ? measured.get().winner(kind, bytes).filter(candidates(kind)::contains)
        : Optional.empty();
  }

  private Plan choose(Kind kind, long bytes) {
    Optional<Algorithm> winner = winner(kind, bytes);
    if (winner.isPresent()) {
      return cut(winner.get(), kind, bytes);
    }
    List<Algorithm> candidates = candidates(kind);
    Plan best = cut(candidates.getFirst(), kind, bytes);
    double least = Double.POSITIVE_INFINITY;
    for (Algorithm algorithm : candidates) {
      Plan plan = cut(algorithm, kind, bytes);
      Estimate estimate = new Estimate(network, algorithm, kind, cluster);
      double seconds = plan.seconds(bytes, cluster.rails(kind), estimate);
      if (seconds < least) {
        best = plan;
        least = seconds;
      }
    }
    return best;
  }

  private static void checkAlgorithms(Settings settings) {
    if (settings.text(Settings.ALGO).isPresent()) {
      for (Kind kind : Kind.values()) {
        allowed(settings, kind);
      }
    }
  }

  /** A general list that has nothing for a collective leaves it free, so Tree breaks no gather. */
  private static List<Algorithm> allowed(Settings settings, Kind kind) {
    List<Algorithm> serving = Algorithm.serving(kind);
    List<Algorithm> listed = listed(settings, kind);
    if (listed.isEmpty()
        && !serving.isEmpty()
        && settings.get(Settings.ALGO).names(kind.toString())) {
      throw new IllegalArgumentException(
          "%s=%s leaves %s no algorithm; expected one of %s"
              .formatted(
                  Settings.ALGO.name(), settings.text(Settings.ALGO).orElseThrow(), kind, serving));
    }
    return listed.isEmpty() ? serving : listed;
  }

  /** The greatest size that shares a call's plan. */
  private static long roundUp(long bytes) {
    long unit = 1L << coarseBits(bytes);
    return Math.ceilDiv(bytes, unit) * unit;
  }

  private static int coarseBits(long bytes) {
    return Math.max(0, Long.SIZE - Long.numberOfLeadingZeros(bytes) - 1 - FINE_BITS);
  }
}
