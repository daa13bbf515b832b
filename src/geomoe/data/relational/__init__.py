"""Turns linked tables into what the models take: one graph, and columns that summarise the rest.

An edge file with direction or columns is the smallest case, of the two tables `nodes` and `edges`.

- `tables` describes the tables, their keys and their times as arrays.
- `flatten` makes a node of each entity's row, and an edge of each reference between two of them.
- `paths` and `summaries` aggregate the rows that short paths of keys lead to.
- `relations` gives each edge of the graph its types and its columns, for the networks' messages.
- `dating` reads the rows' times, and `time_split` splits by them.
- `dated_graph` replaces the flat graph and its relations if the rows have a time.
- `plan` holds everything of that which is fitted, and applies it.
- `reading`, `link_reading`, `linking` and `arguments` turn what the user passes into the tables.
"""
