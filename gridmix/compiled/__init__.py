"""Compiled loops. They see only arrays and numbers; the classes that call them live elsewhere.

Three words recur. A *line* is the cells that differ in one coordinate only. A *tile* is a short run of floats
in vector registers (see `tiles`). A *killed* chain loses its mass on entering some set, as for a hitting
time.
"""
