"""How well a model does: exactly on a table, or privately through the gate."""
