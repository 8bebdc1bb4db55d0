"""An output layer on all the layers of frozen bases, solved without epochs."""
