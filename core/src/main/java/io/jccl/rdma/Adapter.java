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

/** An RDMA port that one rank has opened, and that has passed a loopback self-test. */
final class Adapter implements AutoCloseable {
  final RdmaDevice device;
  final RegistrationCache registrations;
  final LoopbackQueuePair loopback;
  private final SelectedPort selected;
  private final Settings settings;
  private volatile @Nullable String downReason;

  Adapter(SelectedPort selected, Settings settings) {
    this.selected = selected;
    this.settings = settings;
    device = RdmaDevice.open(selected.port().device());
    device.allowRelaxedOrdering(settings.get(Settings.IB_PCI_RELAXED_ORDERING) != 0);
    registrations = new RegistrationCache(device);
    try {
      RdmaPort port = selected.port();
      QueuePair.QueuePairPath path = pathTo(selected.gid(), port.lid(), port.mtu());
      loopback = new LoopbackQueuePair(device, selected, path);
    } catch (JcclException e) {
      device.close();
      throw e;
    }
  }

  SelectedPort selected() {
    return selected;
  }

  QueuePair.QueuePairPath pathTo(Gid peerGid, int peerLid, int peerMtu) {
    return new QueuePair.QueuePairPath(
        selected.gid().index(),
        selected.port().needsGid() || peerGid.prefix() != selected.gid().prefix(),
        peerGid,
        peerLid,
        Math.min(selected.port().mtu(), peerMtu),
        settings.get(Settings.IB_PKEY),
        settings.get(Settings.IB_SL),
        settings.get(Settings.IB_TC),
        settings.get(Settings.IB_TIMEOUT),
        settings.get(Settings.IB_RETRY_CNT));
  }

  /** Reads a pending asynchronous event of the device, and records whether the port is up. */
  void takePortEvent() {
    PortEvent event = device.takePortEvent();
    if (event != null && (event.port() == 0 || event.port() == selected.port().number())) {
      downReason = event.isUp() ? null : event.description();
    }
  }

  void markDown(String reason) {
    downReason = reason;
  }

  /** Throws if the port is down. */
  void checkUp(int rank, int peer) {
    String reason = downReason;
    if (reason != null) {
      throw Errors.system(
          "%s has gone down (%s), so rank %d has lost its RDMA link to rank %d"
              .formatted(selected.portName(), reason, rank, peer));
    }
  }

  /** Closes the adapter. Its queue pair groups must be closed first. */
  @Override
  public void close() {
    try (device;
        registrations) {
      loopback.close();
    }
  }
}
