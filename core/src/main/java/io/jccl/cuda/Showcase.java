package io.jccl.cuda;

import static java.util.Objects.requireNonNull;

import io.jccl.memory.CleanupStack;
import io.jccl.os.Errors;
import io.jccl.os.MemoryFile;
import io.jccl.peers.LocalMessage;
import io.jccl.peers.Peers;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;

/** Gets the windows of one machine's ranks into each other's hands, while they are being set up. */
final class Showcase implements AutoCloseable {
  private static final AtomicLong IDS = new AtomicLong();

  /** What the ranks of this process are showing, by id. */
  private static final Map<Long, Shareable> SHOWN = new ConcurrentHashMap<>();

  final Mailbox mailbox = new Mailbox();

  private final GpuDevice device;
  private final Peers peers;
  private final List<Profile> profiles;
  private final Courier courier;
  private final CleanupStack cleanup;
  private final boolean hasStrangers;
  private final Map<Mailbox.Topic, Long> own = new EnumMap<>(Mailbox.Topic.class);
  private final Map<Mailbox.Topic, List<long[]>> ids = new EnumMap<>(Mailbox.Topic.class);

  Showcase(Applicant applicant, Survey survey, Courier courier, CleanupStack cleanup) {
    this.courier = courier;
    this.cleanup = cleanup;
    device = applicant.gpu();
    peers = applicant.peers();
    profiles = survey.profiles;
    hasStrangers = !strangers().isEmpty();
    if (hasStrangers) {
      peers.localPeers().receiveParcels(mailbox::receive);
    }
  }

  /** This machine's ranks in other processes. */
  List<Integer> strangers() {
    return peers.layout().beside(peers.rank()).stream()
        .filter(peer -> !profiles.get(peer).isInThisProcess())
        .toList();
  }

  /** Makes this rank's window, unless it is to have no bytes. All ranks do so together. */
  void show(Mailbox.Topic topic, long bytes) {
    long id = 0;
    Shareable made = bytes == 0 ? null : make(topic, bytes);
    if (made != null) {
      cleanup.own(made.window(), Window::close);
      id = IDS.incrementAndGet();
      own.put(topic, id);
      SHOWN.put(id, made);
    }
    ids.put(topic, courier.allGather(id)); // after which all are ready for parcels
    if (made != null && hasStrangers) {
      LocalMessage message = topic.message(made.file(), made.window().bytes);
      strangers().forEach(peer -> peers.localPeers().send(peers.layout().seatOf(peer), message));
    }
  }

  private Shareable make(Mailbox.Topic topic, long bytes) {
    if (topic == Mailbox.Topic.GPU_WINDOW) {
      return hasStrangers
          ? Shareable.onGpu(device, bytes)
          : new Shareable(Window.pooled(device, bytes), null);
    }
    return hasStrangers
        ? Shareable.onHost(device, bytes)
        : new Shareable(Pinned.take(device, bytes), null);
  }

  /** Waits until a peer's window can be opened. */
  void await(Mailbox.Topic topic, int peer) {
    if (!profiles.get(peer).isInThisProcess()) {
      courier.await(peer, () -> mailbox.find(peers.layout().seatOf(peer), topic) != null);
    }
  }

  /** The address at which this rank's kernels find a window that has been awaited. */
  long open(Mailbox.Topic topic, int peer) {
    boolean onGpu = topic == Mailbox.Topic.GPU_WINDOW;
    if (profiles.get(peer).isInThisProcess()) {
      Shareable shown = SHOWN.get(requireNonNull(ids.get(topic)).get(peer)[0]);
      if (shown == null) {
        throw Errors.usage("rank " + peer + " could not be set up");
      }
      Window window = cleanup.own(shown.window().share(), Window::close);
      if (onGpu && hasStrangers) {
        Shareable.admit(device, device.ordinal(), window);
      } else if (onGpu) {
        device.reach(GpuDevice.open(profiles.get(peer).ordinal()));
      }
      return window.address;
    }
    LocalMessage message = requireNonNull(mailbox.find(peers.layout().seatOf(peer), topic));
    MemoryFile file = requireNonNull(message.file());
    Window window =
        onGpu
            ? Shareable.mapOnGpu(device, file, message.words().get(1))
            : Shareable.mapOnHost(device, file);
    return cleanup.own(window, Window::close).address;
  }

  @Override
  public void close() {
    own.values().forEach(id -> SHOWN.remove(id).close());
    mailbox.close();
  }
}
