"""Networks, their evaluation and their building blocks. Knows no meshes."""
