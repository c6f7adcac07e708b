package io.jccl.cli.logs;

import static java.util.Comparator.comparing;
import static java.util.stream.Collectors.joining;

import io.jccl.cli.explain.Finding;
import io.jccl.cli.explain.Finding.Severity;
import io.jccl.cli.explain.Line;
import io.jccl.cli.logs.LogMessage.Origin;
import io.jccl.cli.text.Units;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.regex.Pattern;

/** Derives findings from a job's log, the most likely cause first. */
public final class LogDiagnosis {
  private static final Pattern SEGMENT = Pattern.compile("\\(size (\\d{1,18})\\)");
  private static final Pattern DRIVER = Pattern.compile("Version (\\d{4,6})");
  private static final Pattern CUDA = Pattern.compile("\\+cuda(\\d\\d?)\\.");

  private final JobLog log;
  private final List<Finding> findings = new ArrayList<>();

  private LogDiagnosis(JobLog log) {
    this.log = log;
  }

  /**
   * Returns the findings. {@code hasEnded} is true if the job is known to have run to completion.
   */
  public static List<Finding> of(LoggedConnections connections, boolean hasEnded) {
    LogDiagnosis diagnosis = new LogDiagnosis(connections.log());
    diagnosis.addFailures();
    if (!hasEnded) {
      diagnosis.checkInit();
    }
    diagnosis.addOtherWarnings(hasEnded);
    diagnosis.findings.addAll(connections.findings());
    return diagnosis.findings;
  }

  private void addFailures() {
    log.knownFailures.entrySet().stream()
        .filter(found -> found.getKey() != KnownFailure.JOB_FAILED || log.knownFailures.size() == 1)
        .sorted(comparing(found -> found.getKey().isConsequence()))
        .forEach(found -> findings.add(failure(found.getKey(), found.getValue())));
  }

  private Finding failure(KnownFailure knownFailure, MessageCount count) {
    List<Line> evidence = new ArrayList<>(count.lines());
    String detail =
        count.find(SEGMENT).map(size -> ", for segments of " + size + " bytes").orElse("");
    if (knownFailure == KnownFailure.NO_INTERFACE || knownFailure == KnownFailure.CONNECT_FAILED) {
      log.setting("NCCL_SOCKET_IFNAME").ifPresent(setting -> evidence.add(setting.quoted()));
    } else if (knownFailure == KnownFailure.DRIVER_MISMATCH) {
      evidence.addAll(log.lines(SetupMessage.DRIVER, SetupMessage.VERSION));
    }
    return Finding.error(
            knownFailure.id(),
            knownFailure.summary + describeOrigin(count) + detail + describeCount(count) + ".")
        .withEvidence(evidence)
        .withAdvice(knownFailure.cause, knownFailure.advice);
  }

  /** Names the host and devices that logged the messages, as in {@code on host1 (devices 0, 1)}. */
  private static String describeOrigin(MessageCount count) {
    List<Origin> origins = count.messages().stream().flatMap(m -> m.origin().stream()).toList();
    if (origins.isEmpty()) {
      return "";
    }
    String host = origins.getFirst().host();
    List<String> devices =
        origins.stream()
            .filter(origin -> origin.host().equals(host) && origin.device() >= 0)
            .map(origin -> "" + origin.device())
            .distinct()
            .toList();
    boolean isAll =
        count.count() == count.messages().size()
            && origins.stream().allMatch(o -> o.host().equals(host));
    String noun = devices.size() == 1 ? " (device " : " (devices ";
    return (isAll ? " on " : ", first on ")
        + host
        + (devices.isEmpty() ? "" : devices.stream().collect(joining(", ", noun, ")")));
  }

  private static String describeCount(MessageCount count) {
    return count.count() > count.messages().size() ? "; " + count.count() + " messages say so" : "";
  }

  private void checkInit() {
    if (findings.isEmpty() && log.inits.ready() == 0) {
      oldDriver().ifPresent(findings::add);
    }
    // If another failure was found, an unfinished init is only its consequence.
    Optional<Finding> unfinished =
        log.inits.unfinished(findings.isEmpty() ? Severity.ERROR : Severity.INFO);
    unfinished.ifPresent(findings::add);
    if (findings.isEmpty()
        && log.inits.ready() == 0
        && !log.has(SetupMessage.CALL)
        && log.has(SetupMessage.BOOTSTRAP, SetupMessage.NETWORK, SetupMessage.SOCKET_NETWORK)) {
      findings.add(
          Finding.info(
              "init-unseen",
              "No rank logs Init COMPLETE here. If the log is whole, the job stopped in init."));
    }
  }

  /**
   * Reports a CUDA driver whose major version is older than the build's. An older minor version is
   * compatible.
   */
  private Optional<Finding> oldDriver() {
    int driver = log.count(SetupMessage.DRIVER).find(DRIVER).map(Integer::valueOf).orElse(0) / 1000;
    int build = log.count(SetupMessage.VERSION).find(CUDA).map(Integer::valueOf).orElse(0);
    KnownFailure knownFailure = KnownFailure.DRIVER_MISMATCH;
    String text =
        "The driver is for CUDA %d, and NCCL was built for CUDA %d.".formatted(driver, build);
    return Optional.of(
            Finding.warning(knownFailure.id(), text)
                .withEvidence(log.lines(SetupMessage.DRIVER, SetupMessage.VERSION))
                .withAdvice(knownFailure.cause, knownFailure.advice))
        .filter(_ -> driver > 0 && driver < build);
  }

  private void addOtherWarnings(boolean hasEnded) {
    MessageCount others = log.otherWarnings;
    if (others.count() > 0) {
      String text =
          "The log has %s that jccl explain has no advice on."
              .formatted(Units.count(others.count(), "warning"));
      findings.add(
          Finding.of("other-warning", hasEnded ? Severity.INFO : Severity.WARNING, text)
              .withEvidence(others.lines()));
    }
  }
}
