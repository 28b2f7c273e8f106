"""Files: meshes and results of other programs, tables of points, and saved networks."""
