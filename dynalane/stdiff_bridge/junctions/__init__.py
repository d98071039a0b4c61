"""STDiff on junctions: count tables as maps, surveys, neighbours, and maps as count tables again."""
