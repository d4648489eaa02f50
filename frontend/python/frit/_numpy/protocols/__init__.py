"""How Python reaches the adapters from a stand-in: its operators, methods and namespace."""
