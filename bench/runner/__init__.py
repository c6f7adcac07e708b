"""Measures jccl beside its peers, and judges the results."""
