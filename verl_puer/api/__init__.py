"""What the command line and Python users call. Only this package constructs roles."""
