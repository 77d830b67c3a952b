"""Tasks with the same ordering key take turns; those of a thread also see the turns before them."""
