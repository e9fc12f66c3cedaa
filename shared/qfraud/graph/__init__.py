"""Transfer graphs: reading them, and the subgraph around each account or transfer."""
