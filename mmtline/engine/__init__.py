"""The runner, config resolution, loops, schedulers and hooks."""
