package io.jccl.cli.topo;

import io.jccl.cli.text.Printable;
import io.jccl.topology.GraphXml;
import io.jccl.topology.GraphXml.AlgorithmGraph;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/**
 * The report on a graph file alone, which gives GPU orders but no links. The components are JSON
 * keys.
 */
public record GraphReport(
    int version,
    List<Map<String, String>> gpus,
    List<Object> nics,
    List<Object> matrix,
    List<List<Integer>> rings,
    List<List<Integer>> trees,
    List<AlgorithmGraph> graphs) {

  /** The names of NCCL's algorithms, indexed by graph id. */
  private static final List<String> ALGORITHMS =
      List.of("ring", "tree", "CollNet chain", "NVLS", "CollNet direct");

  public static GraphReport of(GraphXml file) {
    List<Integer> gpus =
        file.graphs().stream()
            .flatMap(graph -> graph.channels().stream().flatMap(List::stream))
            .distinct()
            .sorted()
            .toList();
    return new GraphReport(
        JsonReport.VERSION,
        gpus.stream().map(number -> Map.of("name", "GPU" + number)).toList(),
        List.of(),
        List.of(),
        indices(file.orders(GraphXml.RINGS), gpus),
        indices(file.orders(GraphXml.TREES), gpus),
        file.graphs());
  }

  private static List<List<Integer>> indices(List<List<Integer>> orders, List<Integer> gpus) {
    return orders.stream().map(order -> order.stream().map(gpus::indexOf).toList()).toList();
  }

  public String text(String name) {
    TextColumns table = new TextColumns();
    for (AlgorithmGraph graph : graphs) {
      int id = graph.id();
      String algorithm = id >= 0 && id < ALGORITHMS.size() ? " (" + ALGORITHMS.get(id) + ")" : "";
      String channels = Phrases.count(graph.channels().size(), "channel");
      String speed = graph.speed() > 0 ? " of " + Phrases.number(graph.speed()) + " GB/s" : "";
      List<String> lines = new ArrayList<>();
      lines.add(graph.channels().isEmpty() ? channels : channels + speed + " " + graph.path());
      Phrases.countOrders(graph.channels())
          .forEach((order, times) -> lines.add(Phrases.order(order, " ", times)));
      table.add("Graph " + id + algorithm, lines);
    }
    return "%s: %s through %s\n\n%s"
        .formatted(
            Printable.of(name),
            Phrases.count(graphs.size(), "graph"),
            Phrases.count(gpus.size(), "GPU"),
            table);
  }
}
