"""Routes from counts as files for the user: the routes themselves, their validation and pictures."""
