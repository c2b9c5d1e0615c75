"""How well a model does: exactly on a table, privately through the gate, and as the data drifts."""
