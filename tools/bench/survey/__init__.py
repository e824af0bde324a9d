"""Times every feature through every interface, and ranks them by their distance from the floor."""
