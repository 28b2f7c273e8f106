"""Small parts that every package uses: arrays, checks, files, text and the compiling of kernels."""
