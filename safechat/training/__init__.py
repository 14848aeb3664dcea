"""What the three trainers share: recipes, and a loop with checkpoints."""
