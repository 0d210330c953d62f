"""The entry points that the command line and users' programs call."""
