"""Scene selection, fitting and prediction: the only package that schedules work. Start at run.py."""
