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
    List<Launcher> suspects = new ArrayList<>();
    Launcher onlySized = null;
    for (Launcher launcher : Launcher.values()) {
      if (environment.has(launcher.sizeName) && !environment.has(launcher.rankName)) {
        // Scripts export WORLD_SIZE for all ranks, and leave it to another launcher to number them.
        onlySized = launcher;
      } else if (launcher.hasLeftTraces(environment)) {
        suspects.add(launcher);
      }
    }
    return switch (suspects.size()) {
      case 0 -> Optional.ofNullable(onlySized);
      case 1 -> Optional.of(suspects.getFirst());
      default -> Optional.of(firstToChange(suspects, environment));
    };
  }

  /**
   * Finds the innermost launcher by walking up the parent processes. Its variables are the first to
   * differ from this process's.
   */
  private static Launcher firstToChange(List<Launcher> suspects, LauncherEnvironment environment) {
    for (Map<String, String> ancestor : ParentProcesses.environments()) {
      List<Launcher> changed =
          suspects.stream().filter(each -> !environment.agreeWith(ancestor, each.names())).toList();
      if (!changed.isEmpty()) {
        return likeliest(changed, environment);
      }
    }
    return likeliest(suspects, environment);
  }

  /**
   * Chooses among launchers whose variables appeared together, as when a daemon such as Slurm's
   * passes on a whole environment. The order of {@link Launcher} decides, except that a job of one
   * rank is assumed to be the outer one, which ran the launcher.
   */
  private static Launcher likeliest(List<Launcher> suspects, LauncherEnvironment environment) {
    return suspects.stream()
        .filter(each -> each == Launcher.JCCL_RUN || !environment.is(each.sizeName, 1))
        .findFirst()
        .orElse(suspects.getFirst());
  }
}
