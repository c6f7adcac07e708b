package io.jccl.cli;

import io.jccl.Communicator;
import java.net.URISyntaxException;
import java.net.URL;
import java.nio.file.Path;
import java.util.concurrent.Callable;
import picocli.CommandLine.Command;
import picocli.CommandLine.ExitCode;

/** Implements {@code jccl classpath}, which prints the path of the library's jar. */
@Command(
    name = "classpath",
    description = "Print the path of the library's jar, for java -cp.",
    footerHeading = "%nExamples:%n",
    footer = {
      "  javac -cp \"$(jccl classpath)\" -d classes Train.java",
      "  jccl run -n 2 java -cp \"$(jccl classpath):classes\" Train"
    })
final class ClasspathCommand implements Callable<Integer> {
  @Override
  public Integer call() throws URISyntaxException {
    URL jar = Communicator.class.getProtectionDomain().getCodeSource().getLocation();
    System.out.println(Path.of(jar.toURI()));
    return ExitCode.OK;
  }
}
