/**
 * {@code make chaos}: random programs that meet a random fault, and then try to carry on.
 *
 * <p>A seed gives a {@link io.jccl.chaos.Plan}. A {@link io.jccl.chaos.Run} hands it to {@link
 * io.jccl.chaos.Worker} processes, which each play a {@link io.jccl.chaos.Part} and report {@link
 * io.jccl.chaos.Event}s. The {@link io.jccl.chaos.Judge} reads those.
 */
package io.jccl.chaos;
