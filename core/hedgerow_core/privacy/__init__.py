"""The way from private rows to a result: the store, the noise, the gate, and the accounting of what passed it."""
