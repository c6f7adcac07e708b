/**
 * Implements {@code make chaos}: random programs that hit a random fault and then try to recover.
 *
 * <p>A seed determines a {@link io.jccl.chaos.RunPlan}. A {@link io.jccl.chaos.ChaosRun} passes it
 * to {@link io.jccl.chaos.Worker} processes, each of which executes a {@link io.jccl.chaos.RankRun}
 * and reports {@link io.jccl.chaos.RankEvent}s. The {@link io.jccl.chaos.OutcomeChecker} checks
 * those events.
 */
package io.jccl.chaos;
