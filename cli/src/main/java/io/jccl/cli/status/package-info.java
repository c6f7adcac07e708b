/** Queries running ranks for {@code jccl status}, and formats their responses. */
package io.jccl.cli.status;
