"""What the learned agents share: their inputs, layers, ways of learning and stored models."""
