"""What the three methods share to load and run: storage, adapters, compiling and sessions."""
