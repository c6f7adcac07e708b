/**
 * Predicts an algorithm's time on a modelled cluster by simulating the messages of its schedules.
 */
package io.jccl.cli.simulator;
