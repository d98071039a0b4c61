"""Controllers: rules, MT-GAD and learned baselines behind one interface."""
