"""The built-in problems. Each file puts one together from parts, and `core.registry` names them."""
