"""Synthetic towns to train on: ``streets`` lays them out, ``lanes`` marks them, ``signals`` times them."""
