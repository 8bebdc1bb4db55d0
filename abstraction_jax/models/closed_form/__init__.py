"""Columns that are solved in closed form. `training/closed_form` fits them."""
