"""R's formulas: `syntax` reads one, `evaluate` and `bases` compute its variables, `model` codes its
terms as `model.matrix` does, and `coefficients` finds what is to be tested."""
