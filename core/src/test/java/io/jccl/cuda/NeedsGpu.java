package io.jccl.cuda;

import io.jccl.CudaDevice;
import io.jccl.JcclException;
import org.junit.jupiter.api.extension.ConditionEvaluationResult;
import org.junit.jupiter.api.extension.ExecutionCondition;
import org.junit.jupiter.api.extension.ExtensionContext;

/** Skips tests, with the library's own reason, on a machine without a GPU. */
public final class NeedsGpu implements ExecutionCondition {
  @Override
  public ConditionEvaluationResult evaluateExecutionCondition(ExtensionContext context) {
    try {
      return ConditionEvaluationResult.enabled(CudaDevice.of(0).toString());
    } catch (JcclException e) {
      return ConditionEvaluationResult.disabled(e.getMessage());
    }
  }
}
