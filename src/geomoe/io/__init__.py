"""Reading graphs and node tables from files, data frames and graph objects, and writing results.

Start at `graph_reader`. It uses `reading` to turn a file into a `table.Table`, `edges` to list the
edges of any source, and `nodes` to join a node table to them. `formats` has the file formats.
"""
