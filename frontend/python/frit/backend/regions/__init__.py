"""Cuts an ATen graph into regions that frit compiles, and calls them."""
