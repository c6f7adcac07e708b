package io.jccl.topology;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/** An element of NCCL's XML files, which have attributes and no text. */
final class XmlElement {
  final String name;
  final Map<String, String> attributes = new LinkedHashMap<>();
  final List<XmlElement> children = new ArrayList<>();

  private final InputFile file;
  private final int line;

  XmlElement(String name, InputFile file, int line) {
    this.name = name;
    this.file = file;
    this.line = line;
  }

  /** Creates the root element of a new file. */
  static XmlElement root(String name) {
    return new XmlElement(name, new InputFile("this machine", ""), 0).setIfAbsent("version", 1);
  }

  /** Appends a new child and returns it. */
  XmlElement addChild(String childName) {
    XmlElement child = new XmlElement(childName, file, 0);
    children.add(child);
    return child;
  }

  List<XmlElement> children(String childName) {
    return children.stream().filter(child -> child.name.equals(childName)).toList();
  }

  Optional<XmlElement> firstChild(String childName) {
    return children(childName).stream().findFirst();
  }

  /** Sets an attribute, unless it already has a value or the new value is empty. */
  XmlElement setIfAbsent(String key, Object value) {
    if (attribute(key).isEmpty() && !value.toString().isEmpty()) {
      attributes.put(key, value.toString());
    }
    return this;
  }

  /** Returns an attribute's value, or the empty string if it is absent. */
  String attribute(String key) {
    return attributes.getOrDefault(key, "").strip();
  }

  String requiredAttribute(String key) {
    if (attribute(key).isEmpty()) {
      throw parseError("<" + name + "> has no " + key);
    }
    return attribute(key);
  }

  /** Returns an attribute as an integer, which is decimal, or hexadecimal after {@code 0x}. */
  int intAttribute(String key, int ifAbsent) {
    String text = attribute(key);
    if (text.isEmpty()) {
      return ifAbsent;
    }
    if (!text.matches("-?\\d{1,9}|0[xX]\\p{XDigit}{1,7}")) {
      throw badAttribute(key, "a whole number");
    }
    return text.matches("0[xX].*") ? Integer.decode(text) : Integer.parseInt(text);
  }

  IllegalArgumentException badAttribute(String key, String expected) {
    return parseError(
        "<%s> has %s=\"%s\"; expected %s".formatted(name, key, attribute(key), expected));
  }

  IllegalArgumentException parseError(String cause) {
    return file.parseError(line, cause);
  }
}
