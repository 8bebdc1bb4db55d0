"""All that is only about the 2015 paper: published values, claims, tables and plots."""
