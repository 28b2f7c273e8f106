"""Function in, network out."""
