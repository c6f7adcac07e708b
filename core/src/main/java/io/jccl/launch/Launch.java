package io.jccl.launch;

import io.jccl.net.Invitation;
import io.jccl.net.Invitation.Host;
import io.jccl.net.Secret;
import io.jccl.os.Errors;
import io.jccl.settings.Settings;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.Random;
import java.util.concurrent.atomic.AtomicInteger;

/** This process's place in a job, as its launcher described it. */
public record Launch(Invitation invitation, int size, int rank) {
  /** The rank counts of launchers that we cannot join under, where going on alone would mislead. */
  private static final List<String> FOREIGN_SIZES =
      List.of("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "WORLD_SIZE", "SLURM_STEP_NUM_TASKS");

  private static final AtomicInteger JOINED = new AtomicInteger();

  /** The place in the job's next communicator: each process's first meet, then their second. */
  public static Launch next(Settings settings) {
    Optional<Integer> rank = settings.find(Settings.RANK);
    Optional<Integer> size = settings.find(Settings.SIZE);
    if (rank.isEmpty() && size.isEmpty()) {
      checkNoForeignLauncher();
      Secret secret = Secret.of(JobSecret.fresh());
      return new Launch(new Invitation(secret, "alone", List.of(), Host.NOBODY), 1, 0);
    }
    if (rank.isEmpty() || size.isEmpty()) {
      throw new IllegalArgumentException(
          (rank.isEmpty() ? "JCCL_RANK" : "JCCL_SIZE") + " is unset; jccl run sets both");
    }
    if (rank.get() >= size.get()) {
      throw new IllegalArgumentException(
          "JCCL_RANK=" + rank.get() + "; expected less than JCCL_SIZE=" + size.get());
    }
    String job = settings.find(Settings.JOB).orElse("");
    String label = "job " + job + " communicator " + JOINED.getAndIncrement();
    Optional<Secret> secret = JobSecret.find(settings);
    Invitation invitation =
        new Invitation(
            secret.orElse(Secret.of("")).derive(label),
            label,
            addresses(label, settings),
            secret.isPresent() ? Host.RANK_ZERO : Host.NOBODY);
    return new Launch(invitation, size.get(), rank.get());
  }

  private static List<InetSocketAddress> addresses(String label, Settings settings) {
    Optional<InetSocketAddress> given = settings.find(Settings.COMM_ID);
    if (given.isPresent()) {
      return List.of(given.get());
    }
    Optional<Integer> port = settings.find(Settings.PORT);
    Random random = new Random(label.hashCode());
    List<InetSocketAddress> addresses = new ArrayList<>();
    for (int i = 0; i < (port.isPresent() ? 1 : 4); i++) {
      int number = port.orElse(20_000 + random.nextInt(7000));
      addresses.add(new InetSocketAddress(InetAddress.getLoopbackAddress(), number));
    }
    return addresses;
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
