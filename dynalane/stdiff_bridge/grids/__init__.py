"""STDiff on city grids: their files, training and inference."""
