"""From text to a plan's tokens and back, without PyTorch or the transformers library, which are slow to import."""
