"""How undeclared ranges and categories are bought."""
