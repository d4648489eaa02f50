"""From ATen ops to frit's, where the two differ."""
