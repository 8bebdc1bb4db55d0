"""The cost, the recipe and the one training loop. Nothing here touches flags, files or clocks."""
