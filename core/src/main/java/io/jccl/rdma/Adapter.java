package io.jccl.rdma;

import io.jccl.JcclException;
import io.jccl.os.Errors;
import io.jccl.os.QueuePair;
import io.jccl.os.RdmaDevice;
import io.jccl.os.RdmaDevice.PortEvent;
import io.jccl.os.RdmaPort;
import io.jccl.os.RdmaPort.Gid;
import io.jccl.settings.Settings;
import org.jspecify.annotations.Nullable;

/** A port that one rank has opened, and that has passed a trial. */
final class Adapter implements AutoCloseable {
  final RdmaDevice device;
  final Registry registry;
  final Loopback loopback;
  private final Choice choice;
  private final Settings settings;
  private volatile @Nullable String outage;

  Adapter(Choice choice, Settings settings) {
    this.choice = choice;
    this.settings = settings;
    device = RdmaDevice.open(choice.port().device());
    registry = new Registry(device);
    try {
      RdmaPort port = choice.port();
      QueuePair.Path path = pathTo(choice.gid(), port.lid(), port.mtu());
      loopback = new Loopback(device, choice, path);
    } catch (JcclException e) {
      device.close();
      throw e;
    }
  }

  Choice choice() {
    return choice;
  }

  QueuePair.Path pathTo(Gid peerGid, int peerLid, int peerMtu) {
    return new QueuePair.Path(
        choice.gid().index(),
        choice.port().needsGid() || peerGid.prefix() != choice.gid().prefix(),
        peerGid,
        peerLid,
        Math.min(choice.port().mtu(), peerMtu),
        settings.get(Settings.IB_SL),
        settings.get(Settings.IB_TC),
        settings.get(Settings.IB_TIMEOUT),
        settings.get(Settings.IB_RETRY_CNT));
  }

  /** Follows a sign that the device has an event of that sort. */
  void takePortEvent() {
    PortEvent event = device.takePortEvent();
    if (event != null && (event.port() == 0 || event.port() == choice.port().number())) {
      outage = event.isUp() ? null : event.words();
    }
  }

  void lose(String words) {
    outage = words;
  }

  /** Throws if the port is down. */
  void checkUp(int rank, int peer) {
    String words = outage;
    if (words != null) {
      throw Errors.system(
          "%s has gone down (%s), so rank %d has lost its RDMA link to rank %d"
              .formatted(choice.place(), words, rank, peer));
    }
  }

  /** Comes after the closing of its cables. */
  @Override
  public void close() {
    try (device;
        registry) {
      loopback.close();
    }
  }
}
