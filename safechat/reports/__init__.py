"""Self-contained HTML pages of tables and plots."""
