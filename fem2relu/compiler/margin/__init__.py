"""The margin: a layer of cells around the mesh, on which the field goes on before the network falls to zero."""
