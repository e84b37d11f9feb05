"""The `covey` command: arguments, progress, tables and exit codes. A command's slow imports wait until it runs."""
