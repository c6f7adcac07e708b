package io.jccl.topology;

import static java.util.stream.Collectors.joining;
import static java.util.stream.Collectors.toSet;

import io.jccl.os.Errors;
import java.io.StringReader;
import java.io.StringWriter;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import javax.xml.stream.XMLInputFactory;
import javax.xml.stream.XMLOutputFactory;
import javax.xml.stream.XMLStreamConstants;
import javax.xml.stream.XMLStreamException;
import javax.xml.stream.XMLStreamReader;
import javax.xml.stream.XMLStreamWriter;

/**
 * Reads and writes NCCL's XML. The parser sees only the root element, so a shell prompt may precede
 * or follow it, and no DOCTYPE can make the parser fetch or expand entities.
 */
final class Xml {
  private static final int MAX_DEPTH = 32;
  private static final int MAX_ELEMENTS = 20_000;

  /**
   * Comments are stripped before parsing, because NCCL accepts some that XML forbids, such as a row
   * of dashes.
   */
  private static final Pattern COMMENT = Pattern.compile("(?s)<!--.*?(?:-->|\\z)");

  private Xml() {}

  /** Parses the first element with the name {@code root}, whose version must be 1. */
  static Optional<XmlElement> read(InputFile file, String root) {
    if (!file.text().contains("<" + root)) {
      return Optional.empty();
    }
    String untagged = linesOfFirstRank(file.text(), root);
    String text = COMMENT.matcher(untagged).replaceAll(comment -> onlyLineFeeds(comment.group()));
    Matcher start = Pattern.compile("<" + root + "[\\s>/]").matcher(text);
    if (!start.find()) {
      return Optional.empty();
    }
    XmlElement element =
        parse(
            file, onlyLineFeeds(text.substring(0, start.start())) + text.substring(start.start()));
    if (element.intAttribute("version", 1) != 1) {
      throw element.badAttribute("version", "1");
    }
    return Optional.of(element);
  }

  /**
   * Untangles the output of ranks that printed concurrently. It strips the rank tags, and blanks
   * the lines of every rank but the first to open the root element.
   */
  private static String linesOfFirstRank(String text, String root) {
    Set<String> laterTags =
        text.lines()
            .filter(line -> line.contains("<" + root))
            .map(Xml::rankTag)
            .filter(tag -> !tag.isEmpty())
            .distinct()
            .skip(1)
            .collect(toSet());
    return text.lines()
        .map(
            line -> laterTags.contains(rankTag(line)) ? "" : line.substring(rankTag(line).length()))
        .collect(joining("\n"));
  }

  private static String rankTag(String line) {
    Matcher tag = InputFile.RANK_TAG.matcher(line);
    return tag.lookingAt() ? tag.group() : "";
  }

  private static String onlyLineFeeds(String text) {
    return text.replaceAll("[^\n]+", "");
  }

  private static XmlElement parse(InputFile file, String text) {
    XMLInputFactory factory = XMLInputFactory.newDefaultFactory();
    factory.setProperty(XMLInputFactory.SUPPORT_DTD, false);
    factory.setProperty(XMLInputFactory.IS_NAMESPACE_AWARE, false);
    try {
      return readTree(file, factory.createXMLStreamReader(new StringReader(text)));
    } catch (XMLStreamException e) {
      String cause = String.valueOf(e.getMessage()).replaceFirst("(?s).*?Message: ", "");
      int line = e.getLocation() == null ? 0 : e.getLocation().getLineNumber();
      boolean isTruncated =
          cause.contains("must start and end within") || cause.contains("Premature");
      IllegalArgumentException error =
          file.parseError(line, isTruncated ? "the XML is cut short" : "broken XML: " + cause);
      throw isTruncated || cause.contains("matching end-tag")
          ? new UnbalancedXmlException(String.valueOf(error.getMessage()))
          : error;
    }
  }

  private static XmlElement readTree(InputFile file, XMLStreamReader in) throws XMLStreamException {
    Deque<XmlElement> open = new ArrayDeque<>();
    int count = 0;
    while (true) {
      int event = in.next();
      if (event == XMLStreamConstants.START_ELEMENT) {
        XmlElement element =
            new XmlElement(in.getLocalName(), file, in.getLocation().getLineNumber());
        if (open.size() == MAX_DEPTH) {
          throw element.parseError("elements are nested over " + MAX_DEPTH + " deep");
        }
        if (!open.isEmpty() && element.name.equals(open.getFirst().name)) {
          throw element.parseError(
              "a second <" + element.name + "> begins; save each in its own file");
        }
        if (++count > MAX_ELEMENTS) {
          throw element.parseError("there are over " + MAX_ELEMENTS + " elements");
        }
        for (int i = 0; i < in.getAttributeCount(); i++) {
          element.attributes.put(in.getAttributeLocalName(i), in.getAttributeValue(i));
        }
        if (!open.isEmpty()) {
          open.getLast().children.add(element);
        }
        open.addLast(element);
      } else if (event == XMLStreamConstants.END_ELEMENT) {
        XmlElement closed = open.removeLast();
        if (open.isEmpty()) {
          return closed;
        }
      }
    }
  }

  /** Serializes an element without an XML declaration, which NCCL's parser rejects. */
  static String format(XmlElement root) {
    StringWriter text = new StringWriter();
    try {
      XMLStreamWriter out = XMLOutputFactory.newDefaultFactory().createXMLStreamWriter(text);
      write(root, "\n", out);
      out.writeCharacters("\n");
      out.close();
    } catch (XMLStreamException e) {
      throw Errors.internal("writing XML to memory failed", e);
    }
    return text.toString();
  }

  private static void write(XmlElement element, String indent, XMLStreamWriter out)
      throws XMLStreamException {
    if (element.children.isEmpty()) {
      out.writeEmptyElement(element.name);
    } else {
      out.writeStartElement(element.name);
    }
    for (Map.Entry<String, String> attribute : element.attributes.entrySet()) {
      out.writeAttribute(attribute.getKey(), attribute.getValue());
    }
    for (XmlElement child : element.children) {
      out.writeCharacters(indent + "  ");
      write(child, indent + "  ", out);
    }
    if (!element.children.isEmpty()) {
      out.writeCharacters(indent);
      out.writeEndElement();
    }
  }
}
