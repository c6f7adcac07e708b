package io.jccl.cli;

import java.math.BigDecimal;
import picocli.CommandLine;
import picocli.CommandLine.ITypeConverter;
import picocli.CommandLine.TypeConversionException;

/** Parses the values of numeric flags, with error messages that mention no Java types. */
final class NumberConverters {
  private NumberConverters() {}

  /** Registers the converters with the subcommands that have been added so far. */
  static void register(CommandLine jccl) {
    jccl.registerConverter(int.class, new IntegerConverter())
        .registerConverter(Integer.class, new IntegerConverter())
        .registerConverter(BigDecimal.class, new DecimalConverter());
  }

  private static final class IntegerConverter implements ITypeConverter<Integer> {
    @Override
    public Integer convert(String text) {
      try {
        return Integer.valueOf(text);
      } catch (NumberFormatException e) {
        String problem = text.matches("[+-]?\\d+") ? "out of range" : "not a whole number";
        throw new TypeConversionException("'" + text + "' is " + problem);
      }
    }
  }

  private static final class DecimalConverter implements ITypeConverter<BigDecimal> {
    @Override
    public BigDecimal convert(String text) {
      try {
        return new BigDecimal(text);
      } catch (NumberFormatException e) {
        throw new TypeConversionException(
            "'" + text + "' is not a number; expected one such as 25 or 0.5, with no unit");
      }
    }
  }
}
