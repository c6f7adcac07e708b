package io.jccl.topology;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;

/**
 * A folder of Linux's {@code /sys}. Containers hide any part of it, so what is missing is empty.
 */
record Sysfs(Path path) {
  Sysfs at(String name) {
    return new Sysfs(path.resolve(name));
  }

  String name() {
    return String.valueOf(path.getFileName());
  }

  boolean exists() {
    return Files.exists(path);
  }

  String text(String file) {
    try {
      return Files.readString(path.resolve(file), ISO_8859_1).strip();
    } catch (IOException e) {
      return "";
    }
  }

  /** The number that a file starts with, as {@code 200 Gb/sec (4X HDR)} does; or 0. */
  double number(String file) {
    String word = text(file).split(" ", 2)[0];
    return word.matches("\\d+(\\.\\d+)?") ? Double.parseDouble(word) : 0;
  }

  List<Sysfs> list() {
    try (Stream<Path> entries = Files.list(path)) {
      return entries.sorted().map(Sysfs::new).toList();
    } catch (IOException | UncheckedIOException e) {
      return List.of();
    }
  }

  /** The PCI functions on the way from a device up to its host bridge, its own first. */
  List<Sysfs> pciLineage() {
    List<Sysfs> functions = new ArrayList<>();
    try {
      for (Path up = path.toRealPath(); up != null; up = up.getParent()) {
        if (BusId.isOne(new Sysfs(up).name())) {
          functions.add(new Sysfs(up));
        }
      }
    } catch (IOException e) {
      return List.of();
    }
    return functions;
  }
}
