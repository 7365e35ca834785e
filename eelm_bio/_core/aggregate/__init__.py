"""From precursors to proteins, or from any features to the groups that they measure."""
