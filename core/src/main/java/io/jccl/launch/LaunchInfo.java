package io.jccl.launch;

import io.jccl.net.BootstrapHandle;
import io.jccl.net.BootstrapHandle.ServerHost;
import io.jccl.net.Secret;
import io.jccl.settings.Settings;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * This process's rank, size and bootstrap handle, as derived from its launcher.
 *
 * @param isReplacement whether the job started without this process, which must therefore join
 *     through the {@link ReplacementQueue}
 */
public record LaunchInfo(BootstrapHandle handle, int size, int rank, boolean isReplacement) {
  private static final AtomicInteger NEXT_COMMUNICATOR_INDEX = new AtomicInteger();

  /**
   * Returns the information for the job's next communicator. The <i>n</i>th call in each process
   * refers to the same communicator.
   */
  public static LaunchInfo next(Settings settings) {
    return of(System.getenv(), settings, NEXT_COMMUNICATOR_INDEX);
  }

  static LaunchInfo of(
      Map<String, String> environment, Settings settings, AtomicInteger nextCommunicatorIndex) {
    LauncherEnvironment variables = new LauncherEnvironment(environment, settings);
    Optional<Launcher> innermost = LauncherDetector.innermost(variables);
    if (innermost.isEmpty()) {
      return alone();
    }
    Launcher launcher = innermost.get();
    boolean needsAddressVariables =
        !variables.is(launcher.sizeVariable, 1) && !variables.hasCommId();
    variables.require(
        launcher.command,
        needsAddressVariables
            ? launcher.variables()
            : List.of(launcher.rankVariable, launcher.sizeVariable));
    int size = variables.number(launcher.sizeVariable, 1);
    int rank = variables.number(launcher.rankVariable, 0);
    if (rank >= size) {
      throw new IllegalArgumentException(
          "%s=%d; expected less than %s=%d"
              .formatted(launcher.rankVariable, rank, launcher.sizeVariable, size));
    }
    if (size == 1) {
      return alone();
    }
    RendezvousInfo rendezvous = launcher.rendezvous(variables, size, rank);
    return new LaunchInfo(
        BootstrapHandles.derive(
            nextCommunicatorIndex.getAndIncrement(), launcher.command, rendezvous, settings),
        size,
        rank,
        launcher == Launcher.JCCL_RUN && settings.find(Settings.REPLACEMENT).isPresent());
  }

  private static LaunchInfo alone() {
    return new LaunchInfo(
        new BootstrapHandle(Secret.random(), "alone", List.of(), ServerHost.NONE_NO_SECRET),
        1,
        0,
        false);
  }
}
