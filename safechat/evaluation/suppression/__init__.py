"""Measures ADLM on continuations and on replies, beside its baselines."""
