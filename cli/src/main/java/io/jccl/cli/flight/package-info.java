/** Parses flight records, and determines from them why a communicator failed. */
package io.jccl.cli.flight;
