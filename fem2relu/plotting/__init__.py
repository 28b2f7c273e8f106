"""Pictures of meshes, functions and networks."""
