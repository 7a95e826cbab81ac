"""What the commands do: files in, plain results out. Nothing here parses flags or prints."""
