"""Old names."""

from geomoe.io import user_columns
from geomoe.io.user_columns import Columns as Columns
from geomoe.io.user_columns import UserColumns as UserColumns

Described = user_columns.GraphWithColumns
ListedCells = user_columns.ListedColumns
read_described, beside = user_columns.read_graph_with_columns, user_columns.join_columns
