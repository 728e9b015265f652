"""Which PyTorch builds have this bug? Every module is private: use the command."""
