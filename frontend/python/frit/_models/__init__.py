"""Saved models: exporting, saving and loading them."""
