"""The repairs that concern views, and writes through them."""
