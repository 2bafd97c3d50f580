"""The CHMRF and its two halves, clustering and linking; and the edges of lattices."""
