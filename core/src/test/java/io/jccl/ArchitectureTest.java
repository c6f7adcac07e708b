package io.jccl;

import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.noClasses;
import static org.assertj.core.api.Assertions.assertThat;

import com.tngtech.archunit.core.domain.JavaClass;
import com.tngtech.archunit.core.domain.JavaClasses;
import com.tngtech.archunit.core.importer.ClassFileImporter;
import com.tngtech.archunit.core.importer.ImportOption;
import io.jccl.wait.MonotonicClock;
import java.lang.foreign.Linker;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;

/** Enforces the layers that docs/architecture.md describes. */
class ArchitectureTest {
  /** The internal packages, top layer first. Each may import those after it, and the API. */
  private static final List<String> PACKAGES =
      List.of(
              "communicator",
              "engine",
              "launch",
              "diagnosis",
              "cuda",
              "cuda.launch",
              "cuda.connect",
              "cuda.plan",
              "cuda.abi",
              "cuda.driver",
              "program",
              "host.fusion",
              "host.internode",
              "host.p2p",
              "host.direct",
              "host",
              "reduce",
              "transport",
              "plugin",
              "rdma",
              "bootstrap",
              "consensus",
              "health",
              "peers",
              "peers.state",
              "net",
              "plan",
              "schedule",
              "topology",
              "call",
              "memory",
              "wait",
              "trace",
              "settings",
              "os")
          .stream()
          .map(packageName -> "io.jccl." + packageName)
          .toList();

  private static final JavaClasses CLASSES =
      new ClassFileImporter()
          .withImportOption(new ImportOption.DoNotIncludeTests())
          .importPackages("io.jccl");

  @Test
  void everyPackageIsInTheLayerList() {
    assertThat(
            CLASSES.stream().map(JavaClass::getPackageName).filter(name -> !name.equals("io.jccl")))
        .hasSameElementsAs(PACKAGES);
  }

  @Test
  void everyPackageHasAPackageComment() {
    Path sources = Path.of(System.getProperty("jccl.root"), "core/src/main/java");
    for (String packageName : PACKAGES) {
      assertThat(sources.resolve(packageName.replace('.', '/') + "/package-info.java"))
          .content()
          .startsWith("/**");
    }
  }

  @Test
  void noTwoClassesHaveTheSameSimpleName() {
    assertThat(
            CLASSES.stream()
                .filter(JavaClass::isTopLevelClass)
                .map(JavaClass::getSimpleName)
                .filter(name -> !name.equals("package-info")))
        .doesNotHaveDuplicates();
  }

  @Test
  void packagesImportOnlyFromLowerLayers() {
    for (int i = 1; i < PACKAGES.size(); i++) {
      noClasses()
          .that()
          .resideInAPackage(PACKAGES.get(i))
          .should()
          .dependOnClassesThat()
          .resideInAnyPackage(PACKAGES.subList(0, i).toArray(String[]::new))
          .check(CLASSES);
    }
  }

  @Test
  void onlyTheApisFactoryClassesImportInternalPackages() {
    noClasses()
        .that()
        .resideInAPackage("io.jccl")
        .and()
        .doNotBelongToAnyOf(
            Communicator.class, Buffer.class, CudaDevice.class, Config.class, UniqueId.class)
        .should()
        .dependOnClassesThat()
        .resideInAnyPackage(PACKAGES.toArray(String[]::new))
        .check(CLASSES);
  }

  /** Traces and the JIT's warm-up measure real time. All other code must follow a test's clock. */
  @Test
  void timeOutsReadTheMonotonicClock() {
    noClasses()
        .that()
        .resideOutsideOfPackages("io.jccl.trace", "io.jccl.reduce")
        .and()
        .doNotBelongToAnyOf(MonotonicClock.class)
        .should()
        .callMethod(System.class, "nanoTime")
        .check(CLASSES);
  }

  @Test
  void onlyOsAndCudaCallNativeCode() {
    noClasses()
        .that()
        .resideOutsideOfPackages("io.jccl.os", "io.jccl.cuda..")
        .should()
        .dependOnClassesThat()
        .belongToAnyOf(Linker.class)
        .check(CLASSES);
  }
}
