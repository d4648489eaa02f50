"""Runs the unwrapped function, and compares it with the compiled one."""
