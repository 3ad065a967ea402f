"""What is learnt about a fit from its training rows, when it is first asked for."""
