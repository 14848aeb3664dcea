"""Plain-text work that needs no model: normalising, splitting and protecting tokens."""
