"""One file for each command, with its options, its work and its report.

`run` is the command: its parameters are the options, and its docstring is the help text. The fields of its report are
the keys of --json, and the report's `rows` are the text.
"""
