"""Junction descriptions; building and reading SUMO networks."""
