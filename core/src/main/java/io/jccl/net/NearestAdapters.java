package io.jccl.net;

import io.jccl.os.Affinity;
import io.jccl.settings.PathType;
import io.jccl.settings.Settings;
import io.jccl.topology.Gpu;
import io.jccl.topology.Nic;
import io.jccl.topology.Topology;
import java.io.DataInput;
import java.io.DataOutput;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collections;
import java.util.List;
import java.util.Optional;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * The RDMA ports, or else the network interfaces, that are nearest to a rank's GPU or, without a
 * GPU, to its cores. A rank tells all others of them at init.
 *
 * @param names the ports' names or the interfaces' addresses, in the same order on every machine
 * @param gpuIndex the position of the rank's GPU among the machine's GPUs that have the same
 *     nearest adapters, whether or not they are in the communicator; 0 if unknown
 * @param megabits the rate of the slowest of these adapters; 0 if unknown
 */
public record NearestAdapters(List<String> names, int gpuIndex, int megabits)
    implements Frame.Body {
  public static final NearestAdapters NONE = new NearestAdapters(List.of(), 0, 0);

  /** Keeps a rank's peer info within a frame, on a machine with hundreds of virtual functions. */
  private static final int MAX_NAMES = 64;

  /** An adapter that a rank may use. {@code locate} finds it in the machine's topology. */
  public record AdapterCandidate(
      String name, int megabits, Function<Topology, Optional<Nic>> locate) {}

  public static NearestAdapters among(
      List<AdapterCandidate> candidates, Settings settings, @Nullable String gpuBusId) {
    if (candidates.size() < 2) {
      return of(candidates, 0); // This saves detecting the topology.
    }
    return among(candidates, Topology.detect(settings), gpuBusId);
  }

  public static NearestAdapters among(
      List<AdapterCandidate> candidates, Topology topology, @Nullable String gpuBusId) {
    List<AdapterCandidate> nearest = nearest(candidates, topology, gpuBusId);
    List<String> gpusSharing =
        topology.gpus().stream()
            .map(Gpu::busId)
            .filter(gpu -> nearest(candidates, topology, gpu).equals(nearest))
            .sorted()
            .toList();
    return of(nearest, gpuBusId == null ? 0 : Math.max(0, gpusSharing.indexOf(gpuBusId)));
  }

  private static NearestAdapters of(List<AdapterCandidate> nearest, int gpuIndex) {
    return new NearestAdapters(
        nearest.stream().map(AdapterCandidate::name).limit(MAX_NAMES).toList(),
        gpuIndex,
        nearest.stream().mapToInt(AdapterCandidate::megabits).min().orElse(0));
  }

  private static List<AdapterCandidate> nearest(
      List<AdapterCandidate> candidates, Topology topology, @Nullable String gpuBusId) {
    Function<AdapterCandidate, PathType> distance =
        each ->
            each.locate
                .apply(topology)
                .flatMap(nic -> pathTo(nic, topology, gpuBusId))
                .orElse(PathType.SYS);
    PathType shortest = Collections.min(candidates.stream().map(distance).toList());
    return candidates.stream().filter(each -> distance.apply(each) == shortest).toList();
  }

  private static Optional<PathType> pathTo(Nic nic, Topology topology, @Nullable String gpuBusId) {
    return gpuBusId != null
        ? topology.pathType(gpuBusId, nic.busId())
        : nic.node().numa().filter(NearestAdapters::runsOn).map(_ -> PathType.PHB);
  }

  private static boolean runsOn(int numaNode) {
    Path node = Path.of("/sys/devices/system/node/node" + numaNode);
    return Affinity.get().stream().anyMatch(core -> Files.exists(node.resolve("cpu" + core)));
  }

  @Override
  public void writeTo(DataOutput out) throws IOException {
    Frame.writeList(out, names, name -> to -> to.writeUTF(name));
    out.writeChar(gpuIndex);
    out.writeInt(megabits);
  }

  public static NearestAdapters readFrom(DataInput in) throws IOException {
    // Thousands of ranks send the same few names.
    List<String> names = Frame.readList(in, from -> from.readUTF().intern());
    return new NearestAdapters(List.copyOf(names), in.readChar(), in.readInt());
  }
}
