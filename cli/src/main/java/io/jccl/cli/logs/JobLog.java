package io.jccl.cli.logs;

import io.jccl.cli.explain.Line;
import io.jccl.cli.logs.LogMessage.Level;
import io.jccl.cli.logs.LogMessage.Origin;
import java.util.EnumMap;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Summarizes one job's log in a bounded amount of memory, however long the log is. */
public final class JobLog {
  private static final int MAX_PROCESSES = 1000;
  private static final Set<String> SETTINGS =
      Set.of(
          "NCCL_SOCKET_IFNAME", "NCCL_IB_DISABLE", "NCCL_IB_HCA", "NCCL_NET", "NCCL_NET_GDR_LEVEL");

  /** Matches a tree node with two children, which occurs only in a job with several machines. */
  private static final Pattern TREE_BRANCH = Pattern.compile("(\\] \\d+/\\d+/)");

  /** Matches the warnings that NCCL logs while it probes for a network, even in healthy jobs. */
  private static final Pattern HARMLESS =
      Pattern.compile(
          "Failed to open libibverbs|Call to ibv_open_device|NET/IB : Unable to open device"
              + "|NET/Plugin|NET/OFI .*([iI]nitializ|[pP]rovider|protocol)|Could not find a path");

  final InitProgress inits = new InitProgress();
  final LoggedNics nics = new LoggedNics();

  /** The known failures, in order of first appearance. */
  final Map<KnownFailure, MessageCount> knownFailures = new LinkedHashMap<>();

  final MessageCount otherWarnings = new MessageCount();
  private final Map<SetupMessage, MessageCount> setupMessages = new EnumMap<>(SetupMessage.class);
  private final Map<String, LogMessage> settings = new HashMap<>();
  private final Map<String, Origin> origins = new HashMap<>();
  private int files;
  private @Nullable Line first;

  /**
   * Consumes a line. Returns true if NCCL or jccl logged it, or if it reports one of their
   * failures.
   */
  public boolean read(Line line) {
    boolean isRecognized = LogMessage.split(line, this::readMessage);
    if (isRecognized && first == null) {
      first = line.withText("");
      files = 1;
    }
    return isRecognized;
  }

  private boolean readMessage(LogMessage message) {
    String text = message.text();
    KnownFailure knownFailure = message.level() == Level.INFO ? null : KnownFailure.match(message);
    if (knownFailure != null) {
      knownFailures.computeIfAbsent(knownFailure, _ -> new MessageCount()).add(message);
    } else if (message.level() == Level.NONE) {
      return readUnprefixed(message);
    } else if (message.level() == Level.WARN && !HARMLESS.matcher(text).lookingAt()) {
      otherWarnings.add(message);
    } else {
      inits.read(message);
      SetupMessage setupMessage = SetupMessage.match(text);
      if (setupMessage != null) {
        recordSetup(setupMessage, message);
      }
    }
    return true;
  }

  /**
   * Handles what NCCL and jccl print without the log prefix, and the tail of an interleaved line.
   */
  private boolean readUnprefixed(LogMessage message) {
    String text = message.text();
    if (text.contains("jccl: warning: ")) {
      otherWarnings.add(message);
    } else if (text.contains(" - Init COMPLETE")) {
      inits.read(message);
    } else if (text.contains(" version ")
        && !text.contains("nccl-tests")
        && message.find(SetupMessage.LIBRARY).isPresent()) {
      recordSetup(SetupMessage.VERSION, message);
    } else {
      return false;
    }
    return true;
  }

  private void recordSetup(SetupMessage setupMessage, LogMessage message) {
    String text = message.text();
    switch (setupMessage) {
      case SETTING -> {
        String name = text.substring(0, text.indexOf(' '));
        if (SETTINGS.contains(name)) {
          settings.putIfAbsent(name, message.compactCopy());
        }
      }
      case BOOTSTRAP, NETWORK, SOCKET_NETWORK, DRIVER ->
          message.origin().ifPresent(origin -> recordProcess(setupMessage, origin, message));
      case RING -> LoggedRing.size(message).ifPresent(size -> inits.recordRank(0, size));
      case NIC -> nics.recordPort(message);
      case VIA_IB, VIA_GPU_DIRECT -> nics.recordUse(message);
      case TREES -> {
        if (has(SetupMessage.TREES) || message.find(TREE_BRANCH).isEmpty()) {
          return;
        }
      }
      default -> {}
    }
    setupMessages.computeIfAbsent(setupMessage, _ -> new MessageCount()).add(message);
  }

  private void recordProcess(SetupMessage setupMessage, Origin origin, LogMessage message) {
    if (origins.size() < MAX_PROCESSES) {
      origins.putIfAbsent(origin.process(), origin);
    }
    if (setupMessage != SetupMessage.DRIVER) {
      inits.recordSetup(origin, message);
    }
  }

  /** Returns the position of the first recognized line; empty if there is none. */
  public Optional<Line> first() {
    return Optional.ofNullable(first);
  }

  public int files() {
    return files;
  }

  public boolean hasProcess(long pid, String host) {
    return origins.containsKey(new Origin(host, pid, 0).process());
  }

  /**
   * Merges another file's log if it may be from the same job, as the files of NCCL_DEBUG_FILE are.
   * Returns whether it did.
   */
  public boolean mergeIfSameJob(JobLog other) {
    if (!inits.mayBeSameJob(other.inits)) {
      return false;
    }
    inits.merge(other.inits);
    nics.merge(other.nics);
    other.knownFailures.forEach(
        (knownFailure, count) -> knownFailures.merge(knownFailure, count, MessageCount::merge));
    other.setupMessages.forEach(
        (setupMessage, count) -> setupMessages.merge(setupMessage, count, MessageCount::merge));
    otherWarnings.merge(other.otherWarnings);
    other.settings.forEach(settings::putIfAbsent);
    if (origins.size() < MAX_PROCESSES) {
      origins.putAll(other.origins);
    }
    files += other.files;
    first = first == null ? other.first : first;
    return true;
  }

  boolean has(SetupMessage... any) {
    return Stream.of(any).anyMatch(setupMessages::containsKey);
  }

  MessageCount count(SetupMessage setupMessage) {
    return setupMessages.getOrDefault(setupMessage, new MessageCount());
  }

  /** Returns the first logged line of each of these kinds that occurs. */
  List<Line> lines(SetupMessage... all) {
    return Stream.of(all)
        .flatMap(setupMessage -> count(setupMessage).lines().stream().limit(1))
        .toList();
  }

  Optional<LogMessage> setting(String name) {
    return Optional.ofNullable(settings.get(name));
  }

  /**
   * Whether the log names several hosts. Names are compared by suffix, because interleaved output
   * may add to or cut the start of a name.
   */
  boolean hasSeveralHosts() {
    List<String> hosts = origins.values().stream().map(Origin::host).distinct().toList();
    return hosts.stream()
        .anyMatch(a -> hosts.stream().anyMatch(b -> !a.endsWith(b) && !b.endsWith(a)));
  }

  boolean isOnHostMemory() {
    return !origins.isEmpty() && origins.values().stream().allMatch(origin -> origin.device() < 0);
  }
}
