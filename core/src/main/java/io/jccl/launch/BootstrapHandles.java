package io.jccl.launch;

import io.jccl.net.BootstrapHandle;
import io.jccl.net.BootstrapHandle.ServerHost;
import io.jccl.net.Secret;
import io.jccl.settings.Settings;
import io.jccl.trace.Log;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.Random;

/** Derives the bootstrap handle for one of a job's communicators, in the same way on every rank. */
final class BootstrapHandles {
  // The range lies below torchrun's ports, Kubernetes' node ports and the ephemeral ports.
  private static final int LOWEST_PORT = 20_000;
  private static final int PORT_RANGE = 7000;

  /** The number of ports that rank 0 may try, in case one is in use. */
  private static final int PORT_ATTEMPTS = 4;

  private BootstrapHandles() {}

  static BootstrapHandle derive(
      int communicatorIndex, String launcher, RendezvousInfo rendezvous, Settings settings) {
    String label = launcher + " " + job(rendezvous, settings) + " #" + communicatorIndex;
    List<InetSocketAddress> addresses = addresses(label, rendezvous, settings);
    Optional<Secret> secret =
        rendezvous.secret() != null && settings.find(Settings.SECRET).isEmpty()
            ? Optional.of(rendezvous.secret())
            : JobSecret.find(settings);
    if (secret.isPresent()) {
      return new BootstrapHandle(
          secret.get().derive(label), label, addresses, ServerHost.RANK_ZERO);
    }
    if (!rendezvous.hosts().isEmpty() || settings.find(Settings.COMM_ID).isPresent()) {
      Log.warnUserOnce(
          "ranks on other machines cannot join: JCCL_SECRET is unset, and "
              + JobSecret.file(settings)
              + " cannot be made");
    }
    return new BootstrapHandle(Secret.of(label), label, addresses, ServerHost.NONE_NO_SECRET);
  }

  /**
   * Returns the job's name. An unnamed job is identified by its address, which no other job can use
   * at the same time.
   */
  private static String job(RendezvousInfo rendezvous, Settings settings) {
    String job = (rendezvous.job() + " " + settings.find(Settings.JOB).orElse("")).strip();
    Optional<InetSocketAddress> address = settings.find(Settings.COMM_ID);
    return job.isEmpty() && address.isPresent()
        ? address.get().getHostString() + ":" + address.get().getPort()
        : job;
  }

  private static List<InetSocketAddress> addresses(
      String label, RendezvousInfo rendezvous, Settings settings) {
    Optional<InetSocketAddress> given = settings.find(Settings.COMM_ID);
    if (given.isPresent()) {
      return List.of(given.get());
    }
    List<InetSocketAddress> addresses = new ArrayList<>();
    for (int port : ports(label, settings)) {
      if (rendezvous.hosts().isEmpty()) {
        addresses.add(new InetSocketAddress(InetAddress.getLoopbackAddress(), port));
      }
      for (String host : rendezvous.hosts()) {
        addresses.add(InetSocketAddress.createUnresolved(host, port));
      }
    }
    return addresses;
  }

  private static List<Integer> ports(String label, Settings settings) {
    Optional<Integer> given = settings.find(Settings.PORT);
    if (given.isPresent()) {
      return List.of(given.get());
    }
    // Java specifies both String.hashCode and Random, so all JVMs get the same ports.
    Random random = new Random(label.hashCode());
    int first = random.nextInt(PORT_RANGE);
    List<Integer> ports = new ArrayList<>();
    for (int i = 0; i < PORT_ATTEMPTS; i++) {
      ports.add(LOWEST_PORT + (first + i * (PORT_RANGE / PORT_ATTEMPTS)) % PORT_RANGE);
    }
    return ports;
  }
}
