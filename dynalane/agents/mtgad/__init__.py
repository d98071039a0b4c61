"""MT-GAD: Jiang, Li, Sun and Zheng, "Dynamic Lane Traffic Signal Control with Group Attention and
Multi-Timescale Reinforcement Learning", IJCAI 2021."""
