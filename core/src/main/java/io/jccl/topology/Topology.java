package io.jccl.topology;

import io.jccl.settings.PathType;
import io.jccl.settings.Settings;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import java.util.function.Predicate;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * An immutable graph of one machine: GPUs and NICs at the leaves of a PCIe tree, and NVLinks among
 * the GPUs. Its <i>source</i> is hardware detection, NCCL's XML or the matrix of {@code nvidia-smi
 * topo -m}. Parsing a malformed file throws an {@link IllegalArgumentException} that gives the line
 * and the cause.
 */
public final class Topology {
  public static final int MAX_GPUS = 64;
  public static final int MAX_NICS = 512;

  private final List<PcieDevice> devices;
  private final List<Gpu> gpus;
  private final List<Nic> nics;
  private final Route[][] routes;
  private final boolean knowsNvLinks;
  private final List<String> unidentified;
  private final List<String> notes;

  /** Creates a topology from a list of devices in which the GPUs come first. */
  public Topology(
      List<PcieDevice> devices,
      Route[][] routes,
      boolean knowsNvLinks,
      List<String> unidentified,
      List<String> notes) {
    this.devices = List.copyOf(devices);
    this.routes = routes;
    this.knowsNvLinks = knowsNvLinks;
    this.unidentified = List.copyOf(unidentified);
    this.notes = List.copyOf(notes);
    gpus = devices.stream().filter(Gpu.class::isInstance).map(Gpu.class::cast).toList();
    nics = devices.stream().filter(Nic.class::isInstance).map(Nic.class::cast).toList();
  }

  /**
   * Returns this machine's topology, merged with {@code NCCL_TOPO_FILE} and detected once per
   * process. Whatever cannot be detected is left out. Only a file with truncated or unbalanced XML
   * throws.
   */
  public static Topology detect(Settings settings) {
    return LocalTopology.of(settings).topology();
  }

  /** Parses NCCL's topology XML. Returns empty if the file has no {@code <system>} element. */
  public static Optional<Topology> fromXml(InputFile file) {
    return Xml.read(file, "system").map(SystemXml::read);
  }

  /** Returns the GPUs, followed by the NICs. */
  public List<PcieDevice> devices() {
    return devices;
  }

  public List<Gpu> gpus() {
    return gpus;
  }

  public List<Nic> nics() {
    return nics;
  }

  /** Returns the path between two {@link #devices}, given by index. */
  public Route route(int a, int b) {
    return routes[a][b];
  }

  /**
   * Whether the source describes NVLinks. If not, the machine may have some that the routes lack.
   */
  public boolean knowsNvLinks() {
    return knowsNvLinks;
  }

  /** Returns the bus ids of devices that a file lists without saying what they are. */
  public List<String> unidentified() {
    return unidentified;
  }

  /** Returns remarks for the user on oddities of the source. */
  public List<String> notes() {
    return notes;
  }

  /** Returns the path type between two GPUs or NICs, if both bus ids are known. */
  public Optional<PathType> pathType(String busIdA, String busIdB) {
    return indexOf(busIdA).flatMap(a -> indexOf(busIdB).map(b -> routes[a][b].pathType()));
  }

  /**
   * Chooses among interfaces that are otherwise equally suitable. Returns one that is on the NUMA
   * node and is known to be at least as fast as the first in the list, or else the first.
   */
  public String nearestInterface(List<String> names, int numaNode) {
    return nearestInterface(names, numaNode, new Sysfs(Path.of("/sys")));
  }

  String nearestInterface(List<String> names, int numaNode, Sysfs sys) {
    int minMegabits = nicOfInterface(names.getFirst(), sys).map(Nic::megabits).orElse(0);
    Predicate<Nic> isLocalAndFastEnough =
        nic ->
            nic.megabits() >= minMegabits
                && !nic.isDown()
                && !nic.virtual()
                && nic.node().numa().equals(Optional.of(numaNode));
    return names.stream()
        .filter(
            name ->
                minMegabits > 0
                    && nicOfInterface(name, sys).filter(isLocalAndFastEnough).isPresent())
        .findFirst()
        .orElse(names.getFirst());
  }

  /**
   * Finds the NIC of an interface. The topology lists an RDMA adapter under its device name, not
   * under the name of its interface.
   */
  public Optional<Nic> nicOfInterface(String interfaceName) {
    return nicOfInterface(interfaceName, new Sysfs(Path.of("/sys")));
  }

  private Optional<Nic> nicOfInterface(String interfaceName, Sysfs sys) {
    List<Sysfs> adapters = sys.resolve("class/net/" + interfaceName + "/device/infiniband").list();
    return Stream.concat(Stream.of(interfaceName), adapters.stream().map(Sysfs::name))
        .flatMap(name -> nics.stream().filter(nic -> nic.name().equals(name)))
        .findFirst();
  }

  /** Returns the indices of all {@link #gpus}. */
  public List<Integer> allGpus() {
    return IntStream.range(0, gpus.size()).boxed().toList();
  }

  Optional<Integer> indexOf(String busId) {
    String normalized = BusId.normalize(busId);
    return IntStream.range(0, devices.size())
        .filter(i -> !normalized.isEmpty() && devices.get(i).busId().equals(normalized))
        .boxed()
        .findFirst();
  }
}
