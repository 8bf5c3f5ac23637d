"""Read, infer, outline, measure and write, block by block."""
