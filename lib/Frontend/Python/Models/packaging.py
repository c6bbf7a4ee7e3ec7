"""It only holds other modules."""
