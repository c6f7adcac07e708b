/** Formats units, sets of ranks and untrusted text for the terminal. */
package io.jccl.cli.text;
