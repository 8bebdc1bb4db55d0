"""The command line: flags and flag files in, tables and progress out."""
