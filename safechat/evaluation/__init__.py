"""Measures the product on the evaluation splits, beside an outside model."""
