package io.jccl.topology;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/** An element of NCCL's XML files, which have attributes and no text. */
final class Element {
  final String name;
  final Map<String, String> attributes = new LinkedHashMap<>();
  final List<Element> children = new ArrayList<>();

  private final Source source;
  private final int line;

  Element(String name, Source source, int line) {
    this.name = name;
    this.source = source;
    this.line = line;
  }

  /** The root of a new file. */
  static Element root(String name) {
    return new Element(name, new Source("this machine", ""), 0).fill("version", 1);
  }

  /** A new last child. */
  Element add(String childName) {
    Element child = new Element(childName, source, 0);
    children.add(child);
    return child;
  }

  List<Element> all(String childName) {
    return children.stream().filter(child -> child.name.equals(childName)).toList();
  }

  Optional<Element> first(String childName) {
    return all(childName).stream().findFirst();
  }

  /** Sets an attribute, unless it has a value or the new one is empty. */
  Element fill(String key, Object value) {
    if (text(key).isEmpty() && !value.toString().isEmpty()) {
      attributes.put(key, value.toString());
    }
    return this;
  }

  /** Empty if absent. */
  String text(String key) {
    return attributes.getOrDefault(key, "").strip();
  }

  String required(String key) {
    if (text(key).isEmpty()) {
      throw refusal("<" + name + "> has no " + key);
    }
    return text(key);
  }

  /** A whole number, decimal or after {@code 0x}. */
  int number(String key, int ifAbsent) {
    String text = text(key);
    if (text.isEmpty()) {
      return ifAbsent;
    }
    if (!text.matches("-?\\d{1,9}|0[xX]\\p{XDigit}{1,7}")) {
      throw misfit(key, "a whole number");
    }
    return text.matches("0[xX].*") ? Integer.decode(text) : Integer.parseInt(text);
  }

  IllegalArgumentException misfit(String key, String expected) {
    return refusal("<%s> has %s=\"%s\"; expected %s".formatted(name, key, text(key), expected));
  }

  IllegalArgumentException refusal(String cause) {
    return source.refusal(line, cause);
  }
}
