package io.jccl.settings;

/** The value of {@code NCCL_IB_HCA}: {@code [^][=]a:1,b}. */
public record AdapterNames(InterfaceNames entries) {
  static AdapterNames parse(String text) {
    return new AdapterNames(InterfaceNames.parse(text));
  }
}
