/** Parses the logs of NCCL and jccl, and derives a job's setup and failures from them. */
package io.jccl.cli.logs;
