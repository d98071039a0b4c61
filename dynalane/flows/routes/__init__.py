"""From counts at several junctions to the routes of vehicles through a SUMO network.

``matching`` finds the roads of each counted movement, ``fit`` joins the movements into journeys, and ``trips``
draws the vehicles.
"""
