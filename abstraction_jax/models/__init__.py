"""Columns, and models made of them. Nothing here touches flags, files or clocks."""
