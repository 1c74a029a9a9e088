"""A reveal.js deck for each lab, made from its lessons."""
