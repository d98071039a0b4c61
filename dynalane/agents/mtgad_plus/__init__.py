"""``mtgad-plus``: MT-GAD's two branches as policies, with more to see."""
