"""A network as one C99 file and its header.

The loops are written by hand in `runtime/`. `layout` orders a network's arrays for them, `literals` writes those as
constants, `source` joins the parts, and `export` puts the files in place.
"""
