"""What needs PyTorch: exported programs, and the backend of torch.compile."""
