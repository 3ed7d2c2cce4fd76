"""What joins ids, features and a policy to the compiled loops."""
