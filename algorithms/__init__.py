"""The Processing provider: parameters in, one job run, layers out."""
