package io.jccl.rdma;

import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.bootstrap.Bootstrap;
import io.jccl.bootstrap.BootstrapRequest;
import io.jccl.bootstrap.InitDeadline;
import io.jccl.bootstrap.UniqueIdCodec;
import io.jccl.call.CallKind;
import io.jccl.memory.HostBuffer;
import io.jccl.net.BootstrapHandle;
import io.jccl.peers.Peers;
import io.jccl.peers.PluginOffer;
import io.jccl.settings.Settings;
import io.jccl.testing.LoopbackMachines;
import io.jccl.testing.ThreadRanks;
import io.jccl.trace.Log;
import io.jccl.transport.Link;
import io.jccl.transport.Links;
import io.jccl.transport.ProxyLinks;
import io.jccl.transport.ZeroCopyPolicy;
import java.time.Duration;
import java.util.List;

/** A link from rank 0 to rank 1. One thread progresses both ends, so that counts are exact. */
final class ConnectedPair implements AutoCloseable {
  private static final int PIECE_BYTES = 256 << 10;

  final Links[] links = new Links[2];
  final ProxyLinks[] proxies = new ProxyLinks[2];
  final Peers[] peers = new Peers[2];
  private final Link sender;
  private final Link receiver;

  /** The sending or receiving of one message at one end. */
  static final class MessageTransfer {
    private final Link link;
    private final boolean sends;
    private final HostBuffer data;
    private boolean isHeaderDone;
    long done;

    MessageTransfer(Link link, boolean sends, HostBuffer data) {
      this.link = link;
      this.sends = sends;
      this.data = data;
    }

    /** Makes progress, and returns whether the message is complete. */
    boolean poll() {
      long bytes = data.bytes();
      isHeaderDone =
          isHeaderDone
              || (sends ? link.writeHeader(7, 1, 0, data.start(), bytes) : link.readHeader(bytes));
      int piece = (int) Math.min(bytes - done, PIECE_BYTES);
      if (isHeaderDone && piece > 0) {
        done += sends ? link.write(data, done, piece) : link.read(data, done, piece);
      }
      boolean isComplete =
          isHeaderDone && done == bytes && (sends ? link.writeTrailer() : link.readTrailer());
      return isComplete && link.flush();
    }
  }

  /** Connects the two ranks. With a GPU's bus id, the link is a proxy link. */
  ConnectedPair(String senderSettings, String receiverSettings, String gpuBusId) {
    List<Settings> settings = List.of(settings(senderSettings), settings(receiverSettings));
    BootstrapHandle handle = UniqueIdCodec.createHandle(settings.getFirst());
    ThreadRanks.runThreads(
        2,
        rank -> {
          Settings own = settings.get(rank);
          InitDeadline deadline = new InitDeadline(Duration.ofSeconds(60), () -> {});
          BootstrapRequest self =
              new BootstrapRequest(
                  handle,
                  rank,
                  2,
                  -1,
                  null,
                  own,
                  gpuBusId,
                  () -> PortSelector.of(own, gpuBusId).nearest(),
                  () -> PluginOffer.NONE,
                  false,
                  List::of,
                  _ -> 0,
                  deadline);
          peers[rank] = Bootstrap.run(self, () -> false);
          links[rank] = new Links(peers[rank], new Log(own, -1), () -> {});
          if (gpuBusId != null) {
            proxies[rank] =
                new ProxyLinks(peers[rank], new Log(own, -1), _ -> 0, gpuBusId, () -> {});
          }
        });
    sender =
        gpuBusId != null
            ? proxies[0].oneWay(1, 0, true)
            : links[0].oneWay(
                1, Links.TRANSFER_TAG, true, new ZeroCopyPolicy(settings.get(0), CallKind.SEND));
    receiver =
        gpuBusId != null
            ? proxies[1].oneWay(0, 0, false)
            : links[1].oneWay(
                0, Links.TRANSFER_TAG, false, new ZeroCopyPolicy(settings.get(1), CallKind.RECV));
  }

  ConnectedPair(String settings) {
    this(settings, settings, null);
  }

  static Settings settings(String text) {
    return Settings.of(LoopbackMachines.config(text).settings());
  }

  MessageTransfer send(HostBuffer data) {
    return new MessageTransfer(sender, true, data);
  }

  MessageTransfer receive(HostBuffer data) {
    return new MessageTransfer(receiver, false, data);
  }

  void transfer(HostBuffer from, HostBuffer into) {
    finish(send(from), receive(into));
  }

  void finish(MessageTransfer out, MessageTransfer in) {
    for (boolean sent = false, received = false; !sent || !received; Thread.yield()) {
      sent = sent || out.poll();
      received = received || in.poll();
    }
    assertThat(receiver.signature()).isEqualTo(7);
  }

  @Override
  public void close() {
    ThreadRanks.runThreads(
        2,
        rank -> {
          try (Peers _ = peers[rank];
              Links _ = links[rank];
              ProxyLinks _ = proxies[rank]) {
            // Closes those that exist.
          }
        });
  }
}
