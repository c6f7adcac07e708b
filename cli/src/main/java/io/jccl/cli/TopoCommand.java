package io.jccl.cli;

import io.jccl.cli.json.Json;
import io.jccl.cli.topo.GraphReport;
import io.jccl.cli.topo.JsonReport;
import io.jccl.cli.topo.NetworkPath;
import io.jccl.cli.topo.TextReport;
import io.jccl.cli.topo.TopologyAnalysis;
import io.jccl.cli.topo.TopologyDrawing;
import io.jccl.cli.topo.TopologyReader;
import io.jccl.settings.Settings;
import io.jccl.topology.GraphXml;
import io.jccl.topology.InputFile;
import io.jccl.topology.Topology;
import io.jccl.topology.TopologyFiles;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

/** Implements {@code jccl topo}, which describes a machine's GPUs, NICs, links and rings. */
@Command(
    name = "topo",
    description = "Show how a machine's GPUs and NICs are wired, and the best rings through them.",
    footerHeading = "%nExamples:%n",
    footer = {
      "  jccl topo",
      "  jccl topo topo.xml --svg machine.svg",
      "  ssh node7 nvidia-smi topo -m | jccl topo - -k 4"
    })
final class TopoCommand implements Runnable {
  private static final Path STANDARD_STREAM = Path.of("-");

  @Parameters(
      paramLabel = "FILE",
      arity = "0..1",
      description =
          "NCCL's topology or graph XML, or the output of nvidia-smi topo -m; - for standard"
              + " input. The default is this machine.")
  @Nullable Path file;

  @Option(
      names = {"-k", "--best"},
      paramLabel = "K",
      split = ",",
      description = "Choose the best K GPUs for a smaller job. By default 2, 4, 8 and so on.")
  List<Integer> sizes = List.of();

  @Option(
      names = "--graph",
      paramLabel = "FILE",
      description = "Evaluate the rings and trees in NCCL's graph XML instead of searching.")
  @Nullable Path graph;

  @Option(
      names = "--svg",
      paramLabel = "FILE",
      arity = "0..1",
      fallbackValue = "-",
      description = "Draw the topology as SVG, to this file or else to standard output.")
  @Nullable Path svg;

  @Option(names = "--json", description = "Print JSON.")
  boolean json;

  @Override
  public void run() {
    checkSvgOption();
    Optional<GraphXml> graphOption =
        Optional.ofNullable(graph).map(InputFile::of).map(GraphXml::read);
    if (file == null) {
      Settings settings = Settings.of(Map.of());
      Optional<GraphXml> graphs = graphOption.or(() -> TopologyFiles.graphs(settings));
      TopologyAnalysis analysis =
          TopologyAnalysis.of("This machine", Topology.detect(settings), graphs, sizes);
      TopologyFiles.dump(settings, analysis.ringsAndTrees());
      show(analysis.withNetwork(NetworkPath.of(settings)));
      return;
    }
    InputFile source = readInput(file);
    Optional<GraphXml> graphFile = GraphXml.find(source);
    if (graphFile.isEmpty()) {
      show(TopologyAnalysis.of(source.name(), TopologyReader.read(source), graphOption, sizes));
    } else if (svg != null || graph != null || !sizes.isEmpty()) {
      throw new IllegalArgumentException(
          "a graph file has no wiring; give the topology as FILE, and the graph after --graph");
    } else {
      GraphReport report = GraphReport.of(graphFile.get());
      System.out.println(json ? Json.text(report) : report.text(source.name()));
    }
  }

  /**
   * Validates {@code --svg}. Typing {@code --svg topo.xml} is an easy mistake, and must not
   * overwrite that file.
   */
  private void checkSvgOption() {
    if (STANDARD_STREAM.equals(svg) && json) {
      throw new IllegalArgumentException("with --json, --svg needs a file");
    }
    if (svg != null && svg.toFile().length() > 0 && !svg.toString().matches("(?i).*\\.svg")) {
      throw new IllegalArgumentException(
          "--svg would overwrite " + svg + "; name the drawing after --svg, ending in .svg");
    }
  }

  private static InputFile readInput(Path file) {
    try {
      return file.equals(STANDARD_STREAM)
          ? InputFile.of("standard input", System.in)
          : InputFile.of(file);
    } catch (IOException e) {
      throw new IllegalArgumentException("cannot read standard input (" + e.getMessage() + ")", e);
    }
  }

  private void show(TopologyAnalysis analysis) {
    if (STANDARD_STREAM.equals(svg)) {
      System.out.print(TopologyDrawing.of(analysis));
      return;
    }
    if (svg != null) {
      try {
        Files.writeString(svg, TopologyDrawing.of(analysis));
      } catch (IOException e) {
        throw new IllegalArgumentException("cannot write " + svg + " (" + e + ")", e);
      }
    }
    System.out.println(json ? Json.text(JsonReport.of(analysis)) : TextReport.of(analysis));
  }
}
