"""All that needs torch. It runs in processes of its own, started by the command line."""
