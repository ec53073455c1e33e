"""One module for each command, with `configure` to declare its arguments and `run` to do it."""
