package io.jccl.peers;

import io.jccl.net.Frame;
import io.jccl.net.ListenAddress;
import io.jccl.net.NearestAdapters;
import io.jccl.os.Errors;
import io.jccl.plan.SharedSettings.SharedSetting;
import java.io.DataInput;
import java.io.DataOutput;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;

/**
 * The information that each rank sends to all others at init, if the ranks span machines.
 *
 * @param lowestRankOnMachine the lowest rank that shares memory with this one, which may be itself
 * @param rdmaPorts the RDMA ports among which the rank's rail is; none if it has no RDMA
 * @param interfaces the same for TCP; none if data takes the route of the control connections
 * @param plugin the network plug-in that the rank has started
 * @param parentProgress see {@link Peers#parentProgress}
 * @param sharedSettings the settings that must be the same on all ranks, each an encoded {@link
 *     SharedSetting}
 */
public record PeerInfo(
    int lowestRankOnMachine,
    ListenAddress listenAddress,
    NearestAdapters rdmaPorts,
    NearestAdapters interfaces,
    PluginOffer plugin,
    String host,
    long pid,
    long parentProgress,
    List<String> sharedSettings)
    implements Frame.Body {

  public static List<PeerInfo> readAll(List<Frame> frames) {
    List<PeerInfo> peerInfos = new ArrayList<>();
    try {
      for (Frame frame : frames) {
        peerInfos.add(readFrom(frame.fields()));
      }
    } catch (IOException e) {
      throw Errors.system("decode what rank " + peerInfos.size() + " sent at init", e);
    }
    return peerInfos;
  }

  /** Throws the same exception on all ranks, unless their shared settings have the same effects. */
  public static void checkSharedSettings(List<PeerInfo> peerInfos) {
    PeerInfo first = peerInfos.getFirst();
    for (int rank = 1; rank < peerInfos.size(); rank++) {
      PeerInfo other = peerInfos.get(rank);
      if (!first.sharedSettings.equals(other.sharedSettings)
          && !first.effects().equals(other.effects())) {
        throw Errors.usage(
            "these settings must be the same on all ranks, but rank 0 has %s and rank %d has %s"
                .formatted(first.describeDifference(other), rank, other.describeDifference(first)));
      }
    }
  }

  private List<String> effects() {
    return sharedSettings.stream().map(SharedSetting::decode).map(SharedSetting::effect).toList();
  }

  private String describeDifference(PeerInfo other) {
    List<String> effects = other.effects();
    List<String> own =
        sharedSettings.stream()
            .map(SharedSetting::decode)
            .filter(setting -> !effects.contains(setting.effect()) && !setting.written().isEmpty())
            .map(SharedSetting::written)
            .toList();
    return own.isEmpty() ? "the default" : String.join(" ", own);
  }

  @Override
  public void writeTo(DataOutput out) throws IOException {
    out.writeInt(lowestRankOnMachine);
    listenAddress.writeTo(out);
    rdmaPorts.writeTo(out);
    interfaces.writeTo(out);
    plugin.writeTo(out);
    out.writeUTF(host);
    out.writeLong(pid);
    out.writeLong(parentProgress);
    out.writeUTF(Frame.truncate(String.join("\n", sharedSettings)));
  }

  static PeerInfo readFrom(DataInput in) throws IOException {
    return new PeerInfo(
        in.readInt(),
        ListenAddress.readFrom(in),
        NearestAdapters.readFrom(in),
        NearestAdapters.readFrom(in),
        PluginOffer.readFrom(in),
        in.readUTF(),
        in.readLong(),
        in.readLong(),
        in.readUTF().lines().toList());
  }
}
