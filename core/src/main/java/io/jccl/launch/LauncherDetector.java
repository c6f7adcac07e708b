package io.jccl.launch;

import io.jccl.os.ParentProcesses;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/**
 * Finds the launcher that started this process. Those further out have left their variables too.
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

  /** Going up from this process, the first variables to change are the innermost launcher's. */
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
   * A daemon such as Slurm's hands over a whole environment at once. Then the usual order decides,
   * but a job of one rank is taken to be the one that called the launcher.
   */
  private static Launcher likeliest(List<Launcher> suspects, LauncherEnvironment environment) {
    return suspects.stream()
        .filter(each -> each == Launcher.JCCL_RUN || !environment.is(each.sizeName, 1))
        .findFirst()
        .orElse(suspects.getFirst());
  }
}
