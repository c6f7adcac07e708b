package io.jccl.spark;

import static java.util.stream.Collectors.joining;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.apache.spark.SparkConf;
import org.apache.spark.launcher.JavaModuleOptions;

/**
 * Runs a standalone Spark master and a worker on loopback, from a Spark home that is assembled from
 * Maven's jars.
 */
final class LocalSparkCluster implements AutoCloseable {
  /** Options that shorten start-up, for JVMs whose speed is not measured. */
  static final String QUICK_START = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC";

  private static final String LOOPBACK = "127.0.0.1";

  /** The file that every Spark process logs to. */
  final Path log;

  private final Path home;
  private final List<Process> processes = new CopyOnWriteArrayList<>();
  private final String url;

  /** Must run before this JVM first uses Spark, which then reads the logging configuration. */
  LocalSparkCluster(Path home, String logLevel) throws IOException, InterruptedException {
    this.home = home;
    log = Files.createFile(home.resolve("spark.log"));
    Runtime.getRuntime().addShutdownHook(new Thread(this::close));
    install(logLevel);
    String listen = "--host " + LOOPBACK + " --port 0 --webui-port 0";
    Process master = start("master", "master.Master", listen.split(" "));
    url = awaitLog(master, "Starting Spark master at (\\S+)");
    List<String> worker =
        new ArrayList<>(List.of("--properties-file", writeGpuSettings().toString()));
    worker.addAll(List.of((listen + " --cores 8 --memory 16g " + url).split(" ")));
    start("worker", "worker.Worker", worker.toArray(String[]::new));
  }

  /**
   * Returns the configuration of an application with two executors, which get the classes of jccl
   * and of the tests.
   */
  SparkConf conf(String name, int coresEach) {
    return baseConf(name, coresEach)
        .set(
            "spark.executor.extraClassPath",
            classPath().filter(entry -> !isSparkJar(entry)).collect(joining(File.pathSeparator)));
  }

  /** Starts spark-submit. Its class path has no jccl jars except those that the arguments name. */
  Process submit(String name, String... arguments) throws IOException {
    List<String> words = new ArrayList<>();
    for (var setting : baseConf(name, 1).getAll()) {
      words.addAll(List.of("--conf", setting._1() + "=" + setting._2()));
    }
    words.addAll(List.of(arguments));
    return start(name, "SparkSubmit", words.toArray(String[]::new));
  }

  String output(String name) throws IOException {
    return Files.readString(home.resolve(name + ".out"));
  }

  Stream<ProcessHandle> executors() {
    return processes.get(1).children();
  }

  @Override
  public void close() {
    for (Process process : processes) {
      List<ProcessHandle> children = process.descendants().toList();
      process.destroyForcibly().onExit().join();
      children.forEach(ProcessHandle::destroyForcibly);
    }
  }

  private SparkConf baseConf(String name, int coresEach) {
    return new SparkConf()
        .setMaster(url)
        .setAppName(name)
        .set("spark.driver.host", LOOPBACK)
        .set("spark.ui.enabled", "false")
        .set("spark.local.dir", home.toString())
        .set("spark.sql.warehouse.dir", home.resolve("warehouse").toString())
        .set("spark.executor.cores", String.valueOf(coresEach))
        .set("spark.cores.max", String.valueOf(2 * coresEach))
        .set("spark.scheduler.minRegisteredResourcesRatio", "1")
        .set("spark.executor.extraJavaOptions", QUICK_START);
  }

  private void install(String logLevel) throws IOException {
    Path jars = Files.createDirectory(home.resolve("jars"));
    for (Path jar : classPath().filter(LocalSparkCluster::isSparkJar).map(Path::of).toList()) {
      Files.createSymbolicLink(jars.resolve(jar.getFileName()), jar);
    }
    Path logging = Files.createDirectory(home.resolve("conf")).resolve("log4j2.properties");
    Files.writeString(
        logging,
        """
        rootLogger.level = %s
        rootLogger.appenderRef.file.ref = file
        appender.file.type = File
        appender.file.name = file
        appender.file.fileName = %s
        appender.file.layout.type = PatternLayout
        appender.file.layout.pattern = %%d{HH:mm:ss.SSS} %%p %%c{1}: %%m%%n%%ex
        logger.deploy.name = org.apache.spark.deploy
        logger.deploy.level = info
        """
            .formatted(logLevel, log));
    System.setProperty("log4j2.configurationFile", logging.toString());
  }

  /**
   * Writes the worker's GPU settings. Spark only assigns the addresses, and never checks that the
   * GPUs exist.
   */
  private Path writeGpuSettings() throws IOException {
    Path gpus =
        Files.writeString(
            home.resolve("gpus.json"),
            """
            [{"id": {"componentName": "spark.worker", "resourceName": "gpu"},
              "addresses": ["2", "3"]}]
            """);
    return Files.write(
        home.resolve("worker.conf"),
        List.of("spark.worker.resource.gpu.amount 2", "spark.worker.resourcesFile " + gpus));
  }

  private Process start(String name, String main, String... arguments) throws IOException {
    List<String> command = new ArrayList<>();
    command.add(System.getProperty("java.home") + "/bin/java");
    command.addAll(List.of(QUICK_START.split(" ")));
    command.addAll(List.of(JavaModuleOptions.defaultModuleOptionArray()));
    command.add("-Dspark.master.rest.enabled=false");
    command.addAll(List.of("-cp", home + "/conf" + File.pathSeparator + home + "/jars/*"));
    command.add("org.apache.spark.deploy." + main);
    command.addAll(List.of(arguments));
    ProcessBuilder builder =
        new ProcessBuilder(command)
            .redirectErrorStream(true)
            .redirectOutput(home.resolve(name + ".out").toFile());
    builder
        .environment()
        .putAll(
            Map.of(
                "JAVA_HOME",
                System.getProperty("java.home"),
                "SPARK_HOME",
                home.toString(),
                "SPARK_LOCAL_DIRS",
                home.toString(),
                "SPARK_SCALA_VERSION",
                "2.13",
                "SPARK_LOCAL_IP",
                LOOPBACK,
                "NCCL_SOCKET_IFNAME",
                "lo"));
    Process process = builder.start();
    processes.add(process);
    return process;
  }

  private String awaitLog(Process master, String regex) throws IOException, InterruptedException {
    while (master.isAlive()) {
      Matcher line = Pattern.compile(regex + "\n").matcher(Files.readString(log));
      if (line.find()) {
        return line.group(1);
      }
      Thread.sleep(50);
    }
    throw new IOException("the master has ended: " + output("master") + Files.readString(log));
  }

  private static Stream<String> classPath() {
    return Stream.of(System.getProperty("java.class.path").split(File.pathSeparator));
  }

  private static boolean isSparkJar(String entry) {
    return entry.endsWith(".jar") && !Path.of(entry).getFileName().toString().startsWith("jccl");
  }
}
