"""The page, tables and plots of anyone's runs, all derived from stored results."""
