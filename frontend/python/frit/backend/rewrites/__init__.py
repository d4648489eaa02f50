"""Passes from one ATen graph to another."""
