"""The other ways to use what was learned before, which a block is compared with."""
