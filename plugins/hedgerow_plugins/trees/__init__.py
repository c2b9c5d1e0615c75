"""Trees: their bins, their predictions, and the objects that they grow as."""
