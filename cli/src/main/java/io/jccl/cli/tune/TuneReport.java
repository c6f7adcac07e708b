package io.jccl.cli.tune;

import io.jccl.cli.json.Json;
import io.jccl.plan.NetworkModel;
import io.jccl.plan.Tuning;
import io.jccl.schedule.Algorithm;
import java.nio.file.Path;
import java.util.EnumMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * The report that {@code jccl tune} prints.
 *
 * @param results the times on host memory
 * @param gpuResults the times on GPU memory, if it was timed
 * @param modelError the model's typical relative error for the faster all-reduce algorithms
 */
record TuneReport(
    Tuning tuning,
    List<AlgorithmTimes> results,
    List<AlgorithmTimes> gpuResults,
    double modelError) {
  void printTable(Path file) {
    System.out.println("# " + tuning.cluster());
    if (results.isEmpty()) {
      System.out.println(
          "# Ranks of one machine share memory and use no network algorithm, so none was timed.");
      System.out.println("# With NCCL_SHM_DISABLE=1, each rank counts as a separate machine.");
    } else {
      printTimes("Host memory", results);
      NetworkModel network = tuning.network();
      System.out.printf(
          "# Model: links of %.4g Gbit/s and %.4g us latency, plus %.3g us per message at each end."
              + " Its error for the faster all-reduce algorithms is about %.0f%%.%n",
          network.bandwidth() / NetworkModel.GBIT,
          network.latency() * 1e6,
          network.perMessage() * 1e6,
          100 * modelError);
    }
    if (!gpuResults.isEmpty()) {
      printTimes("GPU memory", gpuResults);
    }
    System.out.println(
        "# To use this file, set on every rank: JCCL_TUNING_FILE=" + file.toAbsolutePath());
  }

  private static void printTimes(String memory, List<AlgorithmTimes> rows) {
    System.out.println("# " + memory);
    System.out.printf("# %-14s %9s  %-9s %s%n", "collective", "size (B)", "winner", "times (us)");
    for (AlgorithmTimes times : rows) {
      System.out.printf(
          "  %-14s %9d  %-9s", times.kind(), times.bytes(), times.winner().algorithm());
      micros(times).forEach((algorithm, time) -> System.out.printf(" %s %.1f", algorithm, time));
      System.out.println();
    }
  }

  void printJson(Path file) {
    boolean fitted = !results.isEmpty();
    Map<String, Object> document = new LinkedHashMap<>();
    document.put("file", file.toAbsolutePath().toString());
    document.put("hosts", tuning.cluster().machines());
    document.put("ranks", tuning.cluster().ranks());
    document.put(
        "bandwidth_gbit", fitted ? tuning.network().bandwidth() / NetworkModel.GBIT : null);
    document.put("latency_us", fitted ? tuning.network().latency() * 1e6 : null);
    document.put("results", results.stream().map(TuneReport::json).toList());
    document.put("gpu_results", gpuResults.stream().map(TuneReport::json).toList());
    System.out.println(Json.text(document));
  }

  private static Map<String, Object> json(AlgorithmTimes times) {
    Map<String, Object> result = new LinkedHashMap<>();
    result.put("collective", times.kind().toString());
    result.put("size", times.bytes());
    result.put("chosen", times.winner().algorithm().toString());
    result.put("algorithms", micros(times));
    return result;
  }

  private static Map<Algorithm, Double> micros(AlgorithmTimes times) {
    Map<Algorithm, Double> micros = new EnumMap<>(times.seconds());
    micros.replaceAll((_, seconds) -> seconds * 1e6);
    return micros;
  }
}
