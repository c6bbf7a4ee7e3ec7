"""What the other models cannot say in Python. ModelBuiltins.c has its functions."""
