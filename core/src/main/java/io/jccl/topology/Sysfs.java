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
 * Reads a directory of Linux's {@code /sys}. A container may hide any part of sysfs, so a missing
 * file or directory reads as empty.
 */
record Sysfs(Path path) {
  Sysfs resolve(String name) {
    return new Sysfs(path.resolve(name));
  }

  String name() {
    return String.valueOf(path.getFileName());
  }

  boolean exists() {
    return Files.exists(path);
  }

  String readText(String file) {
    try {
      return Files.readString(path.resolve(file), ISO_8859_1).strip();
    } catch (IOException e) {
      return "";
    }
  }

  /** Returns the number that a file starts with, as in {@code 200 Gb/sec (4X HDR)}, or 0. */
  double readNumber(String file) {
    String word = readText(file).split(" ", 2)[0];
    return word.matches("\\d+(\\.\\d+)?") ? Double.parseDouble(word) : 0;
  }

  List<Sysfs> list() {
    try (Stream<Path> entries = Files.list(path)) {
      return entries.sorted().map(Sysfs::new).toList();
    } catch (IOException | UncheckedIOException e) {
      return List.of();
    }
  }

  /** Returns the PCI functions from this device up to its host bridge, the device's own first. */
  List<Sysfs> pciPath() {
    List<Sysfs> functions = new ArrayList<>();
    try {
      for (Path up = path.toRealPath(); up != null; up = up.getParent()) {
        if (BusId.isBusId(new Sysfs(up).name())) {
          functions.add(new Sysfs(up));
        }
      }
    } catch (IOException e) {
      return List.of();
    }
    return functions;
  }
}
