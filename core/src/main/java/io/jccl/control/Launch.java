package io.jccl.control;

import io.jccl.UniqueId;
import io.jccl.net.Secret;
import io.jccl.os.Errors;
import io.jccl.settings.Setting;
import io.jccl.settings.Settings;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;

/** This process's place in a job, as its launcher described it. */
public record Launch(Secret secret, int size, int rank) {
  private static final List<Setting<?>> OURS = List.of(Settings.RANK, Settings.SIZE, Settings.ID);

  /** The rank counts of launchers that we cannot join under, where going on alone would mislead. */
  private static final List<String> FOREIGN_SIZES =
      List.of("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "WORLD_SIZE", "SLURM_STEP_NUM_TASKS");

  private static final AtomicInteger JOINED = new AtomicInteger();

  /** The place in the job's next communicator: each process's first meet, then their second. */
  public static Launch next(Settings settings) {
    List<String> unset =
        OURS.stream().filter(each -> settings.find(each).isEmpty()).map(Setting::name).toList();
    if (unset.size() == OURS.size()) {
      checkNoForeignLauncher();
      return new Launch(Secret.of(UniqueId.create()), 1, 0);
    }
    if (!unset.isEmpty()) {
      throw new IllegalArgumentException(
          unset
              + " unset; expected all of JCCL_RANK, JCCL_SIZE and JCCL_ID, as jccl run sets them");
    }
    int size = settings.get(Settings.SIZE);
    int rank = settings.get(Settings.RANK);
    if (rank >= size) {
      throw new IllegalArgumentException(
          "JCCL_RANK=" + rank + "; expected less than JCCL_SIZE=" + size);
    }
    Secret job = Secret.of(settings.get(Settings.ID));
    return new Launch(job.derive("communicator " + JOINED.getAndIncrement()), size, rank);
  }

  private static void checkNoForeignLauncher() {
    for (String name : FOREIGN_SIZES) {
      String size = System.getenv(name);
      if (size != null && !size.isEmpty() && !size.equals("1")) {
        throw Errors.usage(
            name
                + "="
                + size
                + " is from a launcher that fromEnvironment does not know;"
                + " start the ranks with jccl run, or hand a UniqueId to initRank");
      }
    }
  }
}
