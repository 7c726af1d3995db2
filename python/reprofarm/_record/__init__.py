"""What `record` is made of. docs/record.md describes the outputs that it writes."""
