"""Measures jccl beside its peers, and formats the results."""
