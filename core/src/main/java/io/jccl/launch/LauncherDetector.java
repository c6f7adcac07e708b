package io.jccl.launch;

import io.jccl.os.ParentProcesses;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/**
 * Finds the launcher that started this process. Launchers can be nested, and the variables of the
 * outer ones are inherited too.
 */
final class LauncherDetector {
  private LauncherDetector() {}

  static Optional<Launcher> innermost(LauncherEnvironment environment) {
    List<Launcher> candidates = new ArrayList<>();
    Launcher withOnlySize = null;
    for (Launcher launcher : Launcher.values()) {
      if (environment.has(launcher.sizeVariable) && !environment.has(launcher.rankVariable)) {
        // Scripts export WORLD_SIZE for all ranks, and leave it to another launcher to number them.
        withOnlySize = launcher;
      } else if (launcher.isDetected(environment)) {
        candidates.add(launcher);
      }
    }
    return switch (candidates.size()) {
      case 0 -> Optional.ofNullable(withOnlySize);
      case 1 -> Optional.of(candidates.getFirst());
      default -> Optional.of(firstToChange(candidates, environment));
    };
  }

  /**
   * Finds the innermost launcher by walking up the parent processes. Its variables are the first to
   * differ from this process's.
   */
  private static Launcher firstToChange(
      List<Launcher> candidates, LauncherEnvironment environment) {
    for (Map<String, String> ancestor : ParentProcesses.environments()) {
      List<Launcher> changed =
          candidates.stream()
              .filter(each -> !environment.matches(ancestor, each.variables()))
              .toList();
      if (!changed.isEmpty()) {
        return mostLikely(changed, environment);
      }
    }
    return mostLikely(candidates, environment);
  }

  /**
   * Chooses among launchers whose variables appeared together, as when a daemon such as Slurm's
   * passes on a whole environment. The order of {@link Launcher} decides, except that a job of one
   * rank is assumed to be the outer one, which ran the launcher.
   */
  private static Launcher mostLikely(List<Launcher> candidates, LauncherEnvironment environment) {
    return candidates.stream()
        .filter(each -> each == Launcher.JCCL_RUN || !environment.is(each.sizeVariable, 1))
        .findFirst()
        .orElse(candidates.getFirst());
  }
}
