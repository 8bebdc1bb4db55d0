"""Models from the Hugging Face hub or a local folder, which `transformers` runs."""
