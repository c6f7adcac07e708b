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

/** What is kept of one job's log, which takes little memory however long the log is. */
public final class JobLog {
  private static final int MOST_PROCESSES = 1000;
  private static final Set<String> SETTINGS =
      Set.of(
          "NCCL_SOCKET_IFNAME", "NCCL_IB_DISABLE", "NCCL_IB_HCA", "NCCL_NET", "NCCL_NET_GDR_LEVEL");

  /** A tree forks only between machines. */
  private static final Pattern FORK = Pattern.compile("(\\] \\d+/\\d+/)");

  /** Warnings of a search for a network, which healthy jobs log too. */
  private static final Pattern HARMLESS =
      Pattern.compile(
          "Failed to open libibverbs|Call to ibv_open_device|NET/IB : Unable to open device"
              + "|NET/Plugin|NET/OFI .*([iI]nitializ|[pP]rovider|protocol)|Could not find a path");

  final InitProgress inits = new InitProgress();
  final LoggedNics nics = new LoggedNics();

  /** In the order of their first messages. */
  final Map<KnownFailure, MessageCount> knownFailures = new LinkedHashMap<>();

  final MessageCount otherWarnings = new MessageCount();
  private final Map<SetupMessage, MessageCount> setupMessages = new EnumMap<>(SetupMessage.class);
  private final Map<String, LogMessage> settings = new HashMap<>();
  private final Map<String, Origin> origins = new HashMap<>();
  private int files;
  private @Nullable Line first;

  /** True if the line is NCCL's or jccl's, or reports a failure of theirs. */
  public boolean read(Line line) {
    boolean isUnderstood = LogMessage.split(line, this::take);
    if (isUnderstood && first == null) {
      first = line.with("");
      files = 1;
    }
    return isUnderstood;
  }

  private boolean take(LogMessage message) {
    String text = message.text();
    KnownFailure knownFailure = message.level() == Level.INFO ? null : KnownFailure.in(message);
    if (knownFailure != null) {
      knownFailures.computeIfAbsent(knownFailure, _ -> new MessageCount()).add(message);
    } else if (message.level() == Level.FOREIGN) {
      return takeForeign(message);
    } else if (message.level() == Level.WARN && !HARMLESS.matcher(text).lookingAt()) {
      otherWarnings.add(message);
    } else {
      inits.read(message);
      SetupMessage setupMessage = SetupMessage.in(text);
      if (setupMessage != null) {
        note(setupMessage, message);
      }
    }
    return true;
  }

  /** What the libraries print without a lead, and the tail of a torn line. */
  private boolean takeForeign(LogMessage message) {
    String text = message.text();
    if (text.contains("jccl: warning: ")) {
      otherWarnings.add(message);
    } else if (text.contains(" - Init COMPLETE")) {
      inits.read(message);
    } else if (text.contains(" version ")
        && !text.contains("nccl-tests")
        && message.find(SetupMessage.LIBRARY).isPresent()) {
      note(SetupMessage.VERSION, message);
    } else {
      return false;
    }
    return true;
  }

  private void note(SetupMessage setupMessage, LogMessage message) {
    String text = message.text();
    switch (setupMessage) {
      case SETTING -> {
        String name = text.substring(0, text.indexOf(' '));
        if (SETTINGS.contains(name)) {
          settings.putIfAbsent(name, message.kept());
        }
      }
      case BOOTSTRAP, NETWORK, SOCKET_NETWORK, DRIVER ->
          message.origin().ifPresent(origin -> meet(setupMessage, origin, message));
      case RING -> LoggedRing.size(message).ifPresent(size -> inits.see(0, size));
      case NIC -> nics.list(message);
      case VIA_IB, VIA_GPU_DIRECT -> nics.use(message);
      case TREES -> {
        if (has(SetupMessage.TREES) || message.find(FORK).isEmpty()) {
          return;
        }
      }
      default -> {}
    }
    setupMessages.computeIfAbsent(setupMessage, _ -> new MessageCount()).add(message);
  }

  private void meet(SetupMessage setupMessage, Origin origin, LogMessage message) {
    if (origins.size() < MOST_PROCESSES) {
      origins.putIfAbsent(origin.process(), origin);
    }
    if (setupMessage != SetupMessage.DRIVER) {
      inits.setUp(origin, message);
    }
  }

  /** Where it begins; empty if no line was understood. */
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
   * Takes in another file's log if that may be of the same job, as those of NCCL_DEBUG_FILE are.
   */
  public boolean absorb(JobLog other) {
    if (!inits.fits(other.inits)) {
      return false;
    }
    inits.add(other.inits);
    nics.add(other.nics);
    other.knownFailures.forEach(
        (knownFailure, count) -> knownFailures.merge(knownFailure, count, MessageCount::and));
    other.setupMessages.forEach(
        (setupMessage, count) -> setupMessages.merge(setupMessage, count, MessageCount::and));
    otherWarnings.and(other.otherWarnings);
    other.settings.forEach(settings::putIfAbsent);
    if (origins.size() < MOST_PROCESSES) {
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

  /** The first line of each of these that there is. */
  List<Line> lines(SetupMessage... all) {
    return Stream.of(all)
        .flatMap(setupMessage -> count(setupMessage).lines().stream().limit(1))
        .toList();
  }

  Optional<LogMessage> setting(String name) {
    return Optional.ofNullable(settings.get(name));
  }

  /** A torn line may have put something before a host's name, or taken its beginning. */
  boolean hasSeveralHosts() {
    List<String> hosts = origins.values().stream().map(Origin::host).distinct().toList();
    return hosts.stream()
        .anyMatch(a -> hosts.stream().anyMatch(b -> !a.endsWith(b) && !b.endsWith(a)));
  }

  boolean isOnHostMemory() {
    return !origins.isEmpty() && origins.values().stream().allMatch(origin -> origin.device() < 0);
  }
}
