"""What every row shares: processes, an MCP client, peers, inputs and the table."""
