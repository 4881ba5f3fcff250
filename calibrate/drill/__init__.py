"""The ranks of `goodput drill`. Nothing here is imported until a rank has announced itself."""
