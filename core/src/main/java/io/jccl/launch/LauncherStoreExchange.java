package io.jccl.launch;

import io.jccl.JcclException;
import io.jccl.JcclTimeoutException;
import io.jccl.net.InterfaceSelector;
import io.jccl.net.Secret;
import io.jccl.os.Errors;
import io.jccl.settings.Settings;
import io.jccl.wait.Threads;
import java.net.Inet6Address;
import java.net.InetAddress;
import java.util.List;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import org.jspecify.annotations.Nullable;

/**
 * Broadcasts rank 0's addresses and a new secret through the launcher's key-value store.
 *
 * <p>The exchange happens once in each process, since a store may not serve a rank twice. It runs
 * on its own thread, since a store's barrier has no time-out and cannot be interrupted.
 */
final class LauncherStoreExchange {
  /**
   * A key-value store that waits for all ranks, and returns rank 0's text to each. The other ranks
   * pass null.
   */
  interface KeyValueStore {
    String broadcast(String key, @Nullable String text);
  }

  /**
   * The key, which includes the format's version. The value is the secret and then the addresses,
   * separated by commas.
   */
  private static final String KEY = "jccl-1";

  /** The most addresses that are sent, since PMI limits a value to 1024 characters. */
  private static final int MAX_ADDRESSES = 8;

  private static @Nullable Future<String> result;

  private LauncherStoreExchange() {}

  static RendezvousInfo exchange(KeyValueStore store, int rank, Settings settings) {
    List<String> words = List.of(await(start(store, rank, settings), settings).split(",", -1));
    Secret secret = Secret.of(words.getFirst());
    return new RendezvousInfo(secret.name("job"), words.subList(1, words.size()), secret);
  }

  private static synchronized Future<String> start(
      KeyValueStore store, int rank, Settings settings) {
    if (result == null) {
      String text = rank == 0 ? JobSecret.generate() + "," + addresses(settings) : null;
      FutureTask<String> task = new FutureTask<>(() -> store.broadcast(KEY, text));
      Threads.daemon("jccl-launcher", task).start();
      result = task;
    }
    return result;
  }

  /**
   * Returns the addresses that another machine can use, or the loopback address if there are none.
   */
  private static String addresses(Settings settings) {
    List<String> addresses =
        InterfaceSelector.usable(settings).stream()
            .map(InterfaceSelector.NetInterface::address)
            .filter(address -> !address.isLoopbackAddress())
            .filter(address -> !(address instanceof Inet6Address && address.isLinkLocalAddress()))
            .map(address -> address.getHostAddress().replaceFirst("%.*", ""))
            .limit(MAX_ADDRESSES)
            .toList();
    return addresses.isEmpty()
        ? InetAddress.getLoopbackAddress().getHostAddress()
        : String.join(",", addresses);
  }

  private static String await(Future<String> text, Settings settings) {
    try {
      return text.get(settings.get(Settings.TIMEOUT).toNanos(), TimeUnit.NANOSECONDS);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw Errors.interrupted();
    } catch (TimeoutException e) {
      throw new JcclTimeoutException(
          List.of(),
          "init waited %s s at the launcher's store for all ranks to call fromEnvironment;"
                  .formatted(settings.text(Settings.TIMEOUT).orElse(Settings.TIMEOUT.defaultText()))
              + " JCCL_TIMEOUT sets this limit");
    } catch (ExecutionException e) {
      String reason = e.getCause() instanceof JcclException ours ? ours.getMessage() : e.toString();
      throw Errors.withCause(
          Errors.system(
              "the launcher's store cannot say where rank 0 is: "
                  + reason
                  + "; to do without it, set NCCL_COMM_ID to rank 0's host:port"),
          e);
    }
  }
}
