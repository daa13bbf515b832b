from geomoe.graph import as_graph as read_graph
