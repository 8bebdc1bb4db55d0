"""Users' data: reading it, splitting it, and preparing it for a network."""
