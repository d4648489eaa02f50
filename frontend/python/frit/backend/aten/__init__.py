"""What an ATen node means to frit: its op, its sizes, and whether PyTorch has to run it."""
