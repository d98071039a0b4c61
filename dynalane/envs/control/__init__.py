"""Signal timing, lane switching, masks, observation and reward: compiled once, for every engine."""
