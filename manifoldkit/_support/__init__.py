"""What the parts share and users do not see: validation, linear algebra, batching."""
